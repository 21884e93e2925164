#include <iostream>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/wording.h"
#include "report/gather.h"
#include "report/page.h"
#include "support/files.h"

namespace tilewright {
namespace {

struct ReportCommand {
  SharedOptions shared;
  std::string output = "report.html";
  std::string state = "nightly-state";
};

ExitStatus write_report(const ReportCommand& command) {
  OutputGuard(command.shared).writes("-o", command.output).check();
  const Compiler compiler = open_compiler(command.shared);
  write_file(command.output,
             report::page_of(report::gather_findings(compiler.compilation(), command.state, flag_wording)));
  std::cout << "Wrote " << command.output << "\n";
  return ExitStatus::kDone;
}

}  // namespace

void add_report_command(Command program) {
  const Command command = program.subcommand({
      .name = "report",
      .summary = "Write one self-contained page about a model's tuning",
      .examples = {"tune report model.onnx -o report.html"},
  });
  auto& state = command.state<ReportCommand>();
  add_shared_options(command, state.shared, {Shared::kModel});
  command.option("-o,--output", "FILE", state.output, "The page to write");
  command.option("--state", "DIR", state.state, "The folder of `tune regress`, for the nightly history");
  add_shared_options(command, state.shared, {Shared::kInputs, Shared::kDb, Shared::kTarget});
  command.on_run([&state] { return write_report(state); });
}

}  // namespace tilewright
