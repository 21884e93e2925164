#include "compiler/testbed.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/codegen.h"
#include "link/support_files.h"
#include "measure/remote_model.h"
#include "runtime/os/linux/system_files.h"
#include "support/error.h"
#include "support/format.h"
#include "target/accelerator/accelerator.h"
#include "target/targets.h"

namespace tilewright {
namespace {

std::vector<std::string> all_commands(const MachineOptions& options) {
  if (std::ranges::contains(options.workers, ""))
    throw InputError({Term::kWorker, "the command is empty", "give one that starts a worker, as through ssh"});
  std::vector<std::string> commands;
  for (std::int64_t copy = 0; copy < options.worker_copies.value_or(1); ++copy) commands.append_range(options.workers);
  if (std::ssize(commands) > kMostWorkers) {
    throw InputError({Term::kWorkerCopies, concat("that makes ", commands.size(), ", and the limit is ", kMostWorkers),
                      "run several tuners, each for its own models"});
  }
  return commands;
}

// Inside an allocation, srun starts a step, which gets only one core for each task unless it asks for all.
void note_narrow_slurm_step(const MachineOptions& options, const Hello& hello, const Notes& on_note) {
  const char* allocated = std::getenv("SLURM_JOB_CPUS_PER_NODE");  // As "16(x2),8".
  const auto is_narrow = [](const std::string& command) {
    return command.contains("srun") && !command.contains("--whole");
  };
  if (allocated == nullptr || leading_number(allocated) <= std::ssize(hello.cores) ||
      std::ranges::none_of(options.workers, is_narrow))
    return;
  on_note(concat("the worker has ", hello.cores.size(), " of this job's ", leading_number(allocated),
                 " cores; `srun -n1 --whole` gives it all"));
}

CpuTarget find_host(const std::string& name, const Machine& machine) {
  if (names_fleet(name)) throw InputError({Term::kHost, "an accelerator has one CPU beside it", "name one"});
  try {
    const Target host = find_target(name.empty() ? "host" : name, machine);
    if (const CpuTarget* cpu = cpu_of(host)) return *cpu;
    throw InputError({Term::kHost, concat("a host is a CPU, and this is ", host->describe()), "name a CPU"});
  } catch (const InputError& error) {
    if (error.problem().where != Term::kTarget) throw;
    throw InputError({Term::kHost, error.problem().cause,
                      say("name a CPU's preset, such as cortex-a53, or a file from ", Term::kWriteTarget)});
  }
}

// A worker has to be able to run one of them. Empty if any will do.
Fleet cpus_for_workers(const MachineOptions& options) {
  if (options.target.empty() || std::ranges::contains(target_names(options.target), "host")) return {};
  const Machine here = this_machine(host_cpu_name());
  if (names_fleet(options.target)) return find_fleet(options.target, here, [](const Message&) {});
  const Target target = find_target(options.target, here);
  if (const CpuTarget* cpu = cpu_of(target)) return {{*cpu}};
  if (options.host.empty() || options.host == "host") return {};
  return {{find_host(options.host, here)}};
}

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::vector<std::string> worker_commands(const MachineOptions& options) {
  if (options.workers.empty() && options.worker_copies)
    throw InputError({Term::kWorkerCopies, "there is no command to start", say("add one with ", Term::kWorker)});
  if (options.driver.empty()) return all_commands(options);
  if (!options.workers.empty()) {
    throw InputError({Term::kDriver, "this is for a device on this machine, and a worker loads its own driver",
                      "give it to the worker, in its command"});
  }
  return {concat("exec ", quoted_for_shell(native_support_file(kDynamicWorker)), " ", kDriverArgument, " ",
                 quoted_for_shell(options.driver))};
}

// A preset is tuned as the machine itself where it can be, so that the records also serve a build for `host`.
CpuTarget variant_on(const Machine& machine, const Fleet& fleet) {
  const std::size_t member = nearest_member(machine, fleet);
  return as_real_machine(fleet, member, target_of(machine)).value_or(fleet[member].cpu);
}

std::shared_ptr<Runner> start_workers(const MachineOptions& options, const Notes& on_note) {
  RunnerOptions runner{.commands = worker_commands(options), .timeout = options.timeout, .on_news = on_note};
  if (runner.commands.empty()) return nullptr;
  runner.longest_wait = options.worker_wait.value_or(runner.longest_wait);
  if (runner.longest_wait <= Seconds{}) throw InputError({Term::kWorkerWait, "no worker starts in no time", "try 10m"});
  if (const Fleet fleet = cpus_for_workers(options); !fleet.empty() && options.driver.empty()) {
    runner.objection = [fleet](const Machine& machine) {
      const CpuTarget& cpu = fleet[nearest_member(machine, fleet)].cpu;
      const std::vector<std::string> missing = features_missing_on(machine, cpu);
      return missing.empty() ? "" : concat("its CPU lacks ", join(missing, ", "), ", which ", cpu.cpu, " has");
    };
  }
  auto workers = std::make_shared<Runner>(std::move(runner));
  const Hello hello = workers->hello();
  if (!hello.driver_error.empty()) throw InputError({Term::kDriver, printable(hello.driver_error)});
  note_narrow_slurm_step(options, hello, on_note);
  if (hello.little_cores > 0) {
    on_note(concat("the worker uses its ", count_of(std::ssize(hello.cores), "big core"), ", and not its ",
                   count_of(hello.little_cores, "little one")));
  }
  return workers;
}

void check_ranges(const MachineOptions& options) {
  if (options.timeout <= Seconds{}) throw InputError({Term::kTimeout, "no kernel can run in no time", "try 10s"});
  if (const int threads = options.threads.value_or(1); threads < 1 || threads > kMostThreads)
    throw InputError({.cause = concat(threads, " is not a thread count from 1 to ", kMostThreads)});
  if (const int copies = options.worker_copies.value_or(1); copies < 1 || copies > kMostWorkers)
    throw InputError({Term::kWorkerCopies, concat(copies, " is not from 1 to ", kMostWorkers)});
}

}  // namespace

Testbed::Testbed(const MachineOptions& options, const Notes& on_note) {
  check_ranges(options);
  workers_ = start_workers(options, on_note);
  machine_ = workers_ ? workers_->hello().machine : this_machine(host_cpu_name());
  if (names_fleet(options.target)) {
    fleet_ = find_fleet(options.target, machine_, on_note);
    for (FleetMember& member : fleet_) member.cpu.threads = options.threads.value_or(member.cpu.threads);
    target_ = variant_on(machine_, fleet_);
  } else {
    target_ = find_target(options.target.empty() ? "host" : options.target, machine_);
  }
  if (workers_) device_ = workers_->hello().device;
  if (const std::string named = device_of(target_); !device_.empty() && !named.empty() && named != device_) {
    throw InputError({Term::kTarget,
                      concat("it is for the device '", printable(named), "', and the driver's is '", device_, "'"),
                      "name the hardware alone"});
  }
  if (!device_.empty()) target_ = on_device(target_, device_);
  choose_host(options);
}

void Testbed::choose_host(const MachineOptions& options) {
  const CpuTarget* own = cpu_of(target_);
  if (own != nullptr && !options.host.empty()) {
    throw InputError({Term::kHost, "this is the CPU beside an accelerator, and the target is not one",
                      say("name an accelerator with ", Term::kTarget, ", or this CPU")});
  }
  cpu_ = own != nullptr ? *own : find_host(options.host, machine_);
  cpu_.threads = options.threads.value_or(cpu_.threads);
  if (own != nullptr) target_ = cpu_;
}

CpuTarget Testbed::native_cpu() const {
  CpuTarget cpu = host_target(host_cpu_name());
  cpu.threads = std::min(cpu.threads, cpu_.threads);
  return cpu;
}

Testbed Testbed::with_target(const CpuTarget& cpu) const {
  Testbed variant = *this;
  variant.fleet_.clear();
  variant.target_ = variant.cpu_ = cpu;
  return variant;
}

Peaks Testbed::measure_peaks(const CpuTarget& cpu, const std::set<std::string>& factors) const {
  return workers_ ? tilewright::measure_peaks(cpu, factors, *workers_) : tilewright::measure_peaks(cpu, factors);
}

bool Testbed::is_runnable() const { return features_missing_on(machine_, cpu_).empty(); }

void Testbed::require_runnable() const {
  const std::vector<std::string> missing = features_missing_on(machine_, cpu_);
  if (missing.empty()) return;
  throw InputError({cpu_of(target_) != nullptr ? Term::kTarget : Term::kHost,
                    concat("code for ", cpu_.cpu, fleet_.empty() ? "" : ", the lowest in the list,",
                           " cannot run here: this CPU lacks ", join(missing, ", ")),
                    say("name such a machine with ", Term::kWorker, "; ", Term::kBuild, " works on any")});
}

void Testbed::require_tunable() const {
  if (cpu_of(target_) != nullptr) return require_runnable();
  if (device_of(target_) == device_) return;
  throw InputError({Term::kTarget,
                    concat("it is for the device '", printable(device_of(target_)), "', and nothing here drives that"),
                    say("give ", Term::kDriver, ", or a ", Term::kWorker, " that has one")});
}

}  // namespace tilewright
