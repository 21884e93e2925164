#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator/view.h"
#include "cli/commands.h"
#include "cli/output_guard.h"
#include "compiler/fleet.h"
#include "support/files.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct TargetCommand {
  SharedOptions shared;
  std::string output;
  bool lists_operators = false;
};

ExitStatus describe_target(const TargetCommand& command) {
  OutputGuard(command.shared).writes("-o", command.output).check();
  const Testbed testbed(command.shared.compiler.machine, note);
  const Target& target = testbed.target();
  if (!testbed.fleet().empty()) {
    testbed.require_runnable();
    note("a file describes one CPU, so this is " + variant_text(testbed));
  }
  if (command.lists_operators) {
    Printout out;
    add_accelerated_operators(target, out);
    out.print(command.shared.json);
    return ExitStatus::kDone;
  }
  if (!command.output.empty()) write_file(command.output, to_json_text(target));
  if (command.output.empty() || command.shared.json) {
    std::cout << to_json_text(target);
  } else {
    std::cout << "Wrote " << command.output << " for " << target->describe() << "\n";
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_target_command(Command program) {
  const Command command = program.subcommand({
      .name = "target",
      .summary = "Describe this machine, a worker's or a preset, as a file for --target",
      .examples = {"tune target -o prod.json", "tune target --worker 'ssh board tune worker' -o board.json",
                   "tune target --target x86-64-v3 --threads 4"},
  });
  auto& state = command.state<TargetCommand>();
  command.option("-o,--output", "FILE", state.output, "Write it here instead of printing it");
  command.flag("--operators", state.lists_operators, "List the operators that an accelerator runs instead");
  add_shared_options(command, state.shared, {Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return describe_target(state); });
}

}  // namespace tilewright
