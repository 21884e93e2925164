#include <unistd.h>

#include "cli/commands.h"
#include "measure/worker/serve.h"
#include "support/error.h"

namespace tilewright {

void add_worker_command(Command program) {
  const Command command = program.subcommand({
      .name = "worker",
      .summary = "Measure kernels for a tuner, on standard input and output",
      .examples = {"tune worker"},
  });
  command.on_run([] {
    if (isatty(STDIN_FILENO) != 0) {
      throw InputError({"tune worker", "it takes its requests from a tuner, not from a terminal",
                        "run `tune MODEL.onnx`, which starts its own worker"});
    }
    serve();
    return ExitStatus::kDone;
  });
}

}  // namespace tilewright
