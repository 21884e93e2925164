#include <iostream>

#include "cli/commands.h"
#include "cli/options.h"
#include "frontend/files.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct TargetCommand {
  SharedOptions shared;
  std::string output;
};

ExitStatus describe_target(const TargetCommand& command) {
  const Target target = chosen_target(command.shared);
  if (!command.output.empty()) frontend::write_file(command.output, to_json_text(target));
  if (command.output.empty() || command.shared.json) {
    std::cout << to_json_text(target);
  } else {
    std::cout << "Wrote " << command.output << " for " << describe(target) << "\n";
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_target_command(Command program) {
  const Command command = program.subcommand({
      .name = "target",
      .summary = "Describe this machine or a preset, as a file for --target",
      .examples = {"tune target -o prod.json", "tune target --target x86-64-v3 --threads 4"},
  });
  auto& state = command.state<TargetCommand>();
  command.option("-o,--output", "FILE", state.output, "Write it here instead of printing it");
  add_shared_options(command, state.shared, {Shared::kTarget, Shared::kJson});
  command.on_run([&state] { return describe_target(state); });
}

}  // namespace tilewright
