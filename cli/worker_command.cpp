#include <iostream>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output_guard.h"
#include "codegen/codegen.h"
#include "link/support_files.h"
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
};

void write_program(const Target& target, const std::string& path) {
  if (target.is_accelerator())
    throw InputError({"--target", "an accelerator is emulated on the tuner's machine", "name a CPU"});
  File program = File::pending(path, 0777);
  program.append(map_file(support_file(target, "worker")).text());
  program.publish();
  std::cout << "Wrote " << path << ", a worker for any " << architecture_of(target) << " Linux machine\n";
}

ExitStatus run(const WorkerCommand& command) {
  if (!command.output.empty()) {
    OutputGuard(command.shared).reads("/proc/self/exe", "the running tool").writes("-o", command.output).check();
    write_program(chosen_target(command.shared), command.output);
  } else if (!command.shared.target.empty()) {
    throw InputError(
        {"--target", "a worker measures the machine that it runs on", "add -o FILE to write one for another"});
  } else {
    serve(host_cpu_name());
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_worker_command(Command program) {
  const Command command = program.subcommand({
      .name = "worker",
      .summary = "Measure for a tuner, on standard input and output; or write a program that does",
      .examples = {"tune model.onnx --worker 'ssh server tune worker'",
                   "tune worker --target cortex-a72 -o tune-worker"},
  });
  auto& state = command.state<WorkerCommand>();
  command.option("-o,--output", "FILE", state.output, "Write the worker as one static program, to copy to a board");
  command.option("--target", "T", state.shared.target, "With -o: a CPU of the architecture that it is for");
  command.on_run([&state] { return run(state); });
}

}  // namespace tilewright
