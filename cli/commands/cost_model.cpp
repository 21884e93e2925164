#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "compiler/cpu/cost_models.h"
#include "cost_model/judgement.h"
#include "frontend/tensors/shapes.h"
#include "schedules/space/shipped_model.h"
#include "support/files.h"

namespace tilewright {
namespace {

struct CostModelCommand {
  SharedOptions shared;
  std::vector<std::string> models;
  std::vector<std::string> input_shapes;
  std::string output;
  std::string cost_model;
};

Groups groups_of(const CostModelCommand& command) {
  Groups groups = logged_examples(command.models, {.input_shapes = parse_shapes(command.input_shapes)},
                                  Log::open_to_read(command.shared.compiler.log));
  if (!groups.empty()) return groups;
  throw InputError({command.shared.compiler.log,
                    "the log has no trials of these models on a CPU, by this version of the tool",
                    "tune them with --db naming this log"});
}

ExitStatus train(const CostModelCommand& command) {
  OutputGuard guard(command.shared);
  for (const std::string& model : command.models) guard.uses(model, {});
  guard.writes("-o", command.output).check();
  const Groups groups = groups_of(command);
  write_file(command.output, CostModel::pretrain(groups, feature_version()));
  const std::int64_t trials = std::ranges::distance(groups | std::views::join);
  if (command.shared.json) {
    print_json({{"tasks", groups.size()}, {"trials", trials}});
  } else {
    std::cout << "Wrote " << command.output << ", from " << count_of(trials, "trial") << " of "
              << count_of(std::ssize(groups), "task") << "\n";
  }
  return ExitStatus::kDone;
}

ExitStatus score(const CostModelCommand& command) {
  const RankingQuality quality = judge(chosen_cost_model(command.cost_model, note), groups_of(command));
  if (quality.pairs == 0) {
    throw InputError(
        {command.shared.compiler.log, "no task has twenty trials whose times differ", "tune the models further"});
  }
  if (command.shared.json) {
    print_json({{"tasks", quality.groups},
                {"pairs", quality.pairs},
                {"pairs_in_order", quality.pairs_in_order},
                {"best_of_ten", quality.best_of_ten},
                {"first_choice", quality.first_choice}});
  } else {
    std::cout << count_of(quality.groups, "task") << ": " << fixed(100 * quality.pairs_in_order, 1) << "% of "
              << count_of(quality.pairs, "pair") << " more than 5% apart are in order\n"
              << "Over the fastest schedule's time: " << fixed(quality.best_of_ten, 3)
              << " for the best of its top ten, " << fixed(quality.first_choice, 3) << " for its first choice\n";
  }
  return ExitStatus::kDone;
}

}  // namespace

void add_cost_model_command(Command program) {
  const Command parent = program.subcommand({
      .name = "cost-model",
      .summary = "Train a cost model on a log's trials, or score one on them",
      .examples = {"tune cost-model train a.onnx b.onnx -o ours.model", "tune cost-model score c.onnx"},
  });
  auto& state = parent.state<CostModelCommand>();
  const auto add = [&](const CommandHelp& help, ExitStatus (*action)(const CostModelCommand&)) {
    const Command command = parent.subcommand(help);
    command.option("MODEL.onnx", "", state.models, "The models whose trials the log holds").required();
    command.option("--input-shapes", "SHAPES", state.input_shapes, "The shapes that the tuning fixed");
    add_shared_options(command, state.shared, {Shared::kDb, Shared::kJson});
    command.on_run([&state, action] { return action(state); });
    return command;
  };
  add({"train", "Write a model for --cost-model", {"tune cost-model train a.onnx b.onnx -o ours.model"}}, train)
      .option("-o,--output", "FILE", state.output, "Where to write")
      .required();
  add_cost_model_option(
      add({"score", "Say how well a model ranks the trials", {"tune cost-model score c.onnx"}}, score),
      state.cost_model);
}

}  // namespace tilewright
