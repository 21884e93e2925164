#include "cli/workers.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cli/output.h"
#include "measure/remote_model.h"
#include "runtime/os/system.h"
#include "runtime/os/thread_pool.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

std::vector<std::string> all_commands(const SharedOptions& options) {
  if (std::ranges::contains(options.worker_commands, ""))
    throw InputError({"--worker", "the command is empty", "give one such as 'ssh board tune worker'"});
  std::vector<std::string> commands;
  for (std::int64_t copy = 0; copy < options.worker_copies.value_or(1); ++copy)
    commands.append_range(options.worker_commands);
  if (std::ssize(commands) > kMostWorkers) {
    throw InputError({"--workers", concat("that makes ", commands.size(), ", and the limit is ", kMostWorkers),
                      "run several tuners, each for its own models"});
  }
  return commands;
}

// Inside an allocation, srun starts a step, which gets only one core for each task unless it asks for all.
void note_narrow_slurm_step(const SharedOptions& options, const Hello& hello) {
  const char* allocated = std::getenv("SLURM_JOB_CPUS_PER_NODE");  // As "16(x2),8".
  const auto is_narrow = [](const std::string& command) {
    return command.contains("srun") && !command.contains("--whole");
  };
  if (allocated == nullptr || leading_number(allocated) <= std::ssize(hello.cores) ||
      std::ranges::none_of(options.worker_commands, is_narrow))
    return;
  note(concat("the worker has ", hello.cores.size(), " of this job's ", leading_number(allocated),
              " cores; `srun -n1 --whole` gives it all"));
}

}  // namespace

SharedOptions with_workers(SharedOptions options, std::optional<RunnerOptions> base) {
  if (options.worker_commands.empty()) {
    if (!options.worker_copies) return options;
    throw InputError(
        {"--workers", "there is no command to start", "add one, such as --worker 'ssh board tune worker'"});
  }
  RunnerOptions runner =
      base ? std::move(*base) : RunnerOptions{.on_news = [](const std::string& news) { note(printable(news)); }};
  runner.commands = all_commands(options);
  runner.longest_wait = options.worker_wait.value_or(runner.longest_wait);
  if (runner.longest_wait <= Seconds{}) throw InputError({"--worker-wait", "no worker starts in no time", "try 10m"});
  if (!options.target.empty() && options.target != "host") {
    const Target target = chosen_target(options);
    if (target.is_accelerator())
      throw InputError({"--worker", "an accelerator is emulated on this machine", "leave --worker out"});
    runner.objection = [target](const Machine& machine) {
      const std::vector<std::string> missing = features_missing_on(machine, target);
      return missing.empty() ? "" : concat("its CPU lacks ", join(missing, ", "), ", which ", target.cpu, " has");
    };
  }
  options.workers = std::make_shared<Runner>(std::move(runner));
  const Hello hello = options.workers->hello();
  note_narrow_slurm_step(options, hello);
  if (hello.little_cores > 0) {
    note(concat("the worker uses its ", count_of(std::ssize(hello.cores), "big core"), ", and not its ",
                count_of(hello.little_cores, "little one")));
  }
  return options;
}

int cores_at_hand(const SharedOptions& options) {
  return options.workers ? options.workers->hello().machine.threads : available_threads();
}

Peaks peaks_at_hand(const Target& target, const SharedOptions& options) {
  return options.workers ? measure_peaks(target, *options.workers) : measure_peaks(target);
}

}  // namespace tilewright
