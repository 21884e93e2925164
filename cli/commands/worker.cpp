#include <iostream>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "codegen/codegen.h"
#include "compiler/testbed.h"
#include "link/dll/dll.h"
#include "link/support_files.h"
#include "measure/worker/driver_file.h"
#include "measure/worker/serve.h"
#include "support/error.h"
#include "support/files.h"
#include "support/open_file.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct WorkerCommand {
  SharedOptions shared;
  std::string output;
  std::string driver;
  bool is_dynamic = false;
};

void write_program(const Target& given, const std::string& path, bool is_dynamic) {
  const CpuTarget* cpu = cpu_of(given);
  if (cpu == nullptr)
    throw InputError({"--target", concat("a worker runs on a CPU, and this is ", given->describe()), "name a CPU"});
  const CpuTarget& target = *cpu;
  const bool is_for_windows = has_windows_extension(path, ".exe");
  if (is_for_windows) check_windows_target(target);
  const std::string source = is_for_windows ? windows_support_file("worker.exe")
                                            : support_file(target, is_dynamic ? kDynamicWorker : "worker");
  File program = File::pending(path, 0777);
  program.append(map_file(source).text());
  program.publish();
  std::cout << "Wrote " << path << ", a worker for any " << architecture_of(target)
            << (is_for_windows ? " Windows" : " Linux") << " machine"
            << (is_dynamic && !is_for_windows ? " with glibc\n" : "\n");
}

ExitStatus run(const WorkerCommand& command) {
  if (!command.output.empty()) {
    if (!command.driver.empty()) {
      throw InputError({"--driver", "a worker loads its driver when it starts",
                        "write the worker with --dynamic, and give --driver in the command that starts it"});
    }
    OutputGuard(command.shared).reads("/proc/self/exe", "the running tool").writes("-o", command.output).check();
    write_program(Testbed(command.shared.compiler.machine, note).target(), command.output, command.is_dynamic);
  } else if (!command.shared.compiler.machine.target.empty() || command.is_dynamic) {
    throw InputError({command.is_dynamic ? "--dynamic" : "--target", "a worker measures the machine that it runs on",
                      "add -o FILE to write one for another"});
  } else {
    serve(host_cpu_name(), {}, command.driver.empty() ? DriverSource() : std::bind_front(load_driver, command.driver));
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_worker_command(Command program) {
  const Command command = program.subcommand({
      .name = "worker",
      .summary = "Measure for a tuner, on standard input and output; or write a program that does",
      .examples = {"tune model.onnx --worker 'ssh server tune worker'",
                   "tune worker --target cortex-a72 -o tune-worker", "tune worker -o tune-worker.exe"},
  });
  auto& state = command.state<WorkerCommand>();
  command.option("-o,--output", "FILE", state.output,
                 "Write the worker as one static program, for Windows if FILE ends in .exe");
  command.option("--target", "T", state.shared.compiler.machine.target,
                 "With -o: a CPU of the architecture that it is for");
  command.flag("--dynamic", state.is_dynamic, "With -o: a dynamic program instead, which can load a driver");
  command.option("--driver", "FILE", state.driver, "A shared library that drives this machine's accelerator");
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
