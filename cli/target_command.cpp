#include <iostream>
#include <nlohmann/json.hpp>

#include "accelerator/partition/offload.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/workers.h"
#include "support/error.h"
#include "support/files.h"
#include "target/accelerators.h"
#include "target/targets.h"

namespace tilewright {
namespace {

struct TargetCommand {
  SharedOptions shared;
  std::string output;
  bool lists_operators = false;
};

ExitStatus list_operators(const Target& target, bool as_json) {
  if (!target.is_accelerator())
    throw InputError(
        {"--operators", "a CPU runs every operator of docs/operators.md", "add --target with an accelerator"});
  const emulator::Hardware hardware = hardware_of(target);
  auto listed = nlohmann::ordered_json::array();
  std::vector<Row> rows;
  for (const auto& [op_type, how, needs_extensions] : accelerated_operators()) {
    if (needs_extensions && !(hardware.extensions && hardware.element == emulator::Element::kInt8)) continue;
    listed.push_back({{"op_type", op_type}, {"how", how}});
    rows.push_back({op_type, how});
  }
  if (as_json) {
    print_json({{"operators", listed}});
  } else {
    print_table({{"Operator"}, {"How"}}, rows);
  }
  return ExitStatus::kDone;
}

ExitStatus describe_target(const TargetCommand& command) {
  OutputGuard(command.shared).writes("-o", command.output).check();
  const Target target = chosen_target(with_workers(command.shared));
  if (command.lists_operators) return list_operators(target, command.shared.json);
  if (!command.output.empty()) write_file(command.output, to_json_text(target));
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
