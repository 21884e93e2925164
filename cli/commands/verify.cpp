#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output_guard.h"
#include "cli/view.h"
#include "support/format.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

struct VerifyCommand {
  SharedOptions shared;
  VerifyOptions verify;
};

Json to_json(const Comparison& comparison) {
  Json json{{"name", comparison.name},
            {"passed", comparison.passed()},
            {"rel_l2", comparison.rel_l2},
            {"max_abs_error", comparison.max_abs_error}};
  if (!comparison.passed()) json["difference"] = comparison.difference;
  return json;
}

void add_data_sets(const std::vector<DataSetResult>& sets, Printout& out) {
  const auto error_text = [](double error) { return concat(std::scientific, std::setprecision(1), error); };
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const DataSetResult& set : sets) {
    Json outputs = Json::array();
    for (const Comparison& output : set.outputs) {
      outputs.push_back(to_json(output));
      rows.push_back({set.name, output.name, error_text(output.rel_l2), error_text(output.max_abs_error),
                      output.passed() ? "ok" : output.difference});
    }
    listed.push_back({{"name", set.name}, {"passed", set.passed}, {"outputs", outputs}});
  }
  out.add_fields({{"data_sets", listed}});
  out.add_table({{"Against"}, {"Output"}, {"Relative L2", true}, {"Largest error", true}, {"Result"}}, rows);
}

void add_nodes(const NodeComparison& nodes, bool passed, Printout& out) {
  out.add_fields({{"compared_tensor_count", nodes.tensor_count}, {"first_departure", nullptr}});
  if (nodes.first_departure) {
    const auto& [node, op_type, tensor] = *nodes.first_departure;
    out.add_line(concat("The first to depart from the reference is node '", node, "' (", op_type, "), in '",
                        tensor.name, "': ", tensor.difference),
                 {{"first_departure", {{"node", node}, {"op_type", op_type}, {"tensor", to_json(tensor)}}}});
    return;
  }
  out.add_line("Built node by node, the model matches the reference in " + count_of(nodes.tensor_count, "tensor"));
  if (!passed)
    out.add_line("So the difference comes from a graph pass, a tuned schedule, narrow arithmetic or the test data");
}

void add_advice(const RoundingAdvice& advice, Printout& out) {
  const auto& [rtol, atol, rel_l2] = advice.tolerance;
  const double limit = rel_l2.value_or(atol.value_or(0));
  out.add_line(concat("Note: ", printable(advice.finding), ". The tolerance that suits it is ",
                      rel_l2 ? "--rel-l2 " : "--atol ", limit),
               {{"advice", {{"finding", advice.finding}, {rel_l2 ? "rel_l2" : "atol", limit}}}});
}

ExitStatus verify(const VerifyCommand& command) {
  OutputGuard(command.shared).check();
  const Verification result = open_compiler(command.shared).verify(command.verify);
  Printout out;
  out.add_fields({{"passed", result.passed}});
  if (result.layer_errors) add_layer_errors(*result.layer_errors, out);
  add_data_sets(result.data_sets, out);
  if (result.nodes) add_nodes(*result.nodes, result.passed, out);
  if (result.advice) add_advice(*result.advice, out);
  out.add_line(result.passed ? "PASSED" : "FAILED");
  out.print(command.shared.json);
  return result.passed ? ExitStatus::kDone : ExitStatus::kCheckFailed;
}

}  // namespace

void add_verify_command(Command program) {
  const Command command = program.subcommand({
      .name = "verify",
      .summary = "Compare outputs with stored ones, or with the reference interpreter's",
      .examples = {"tune verify model.onnx", "tune verify model.so --test-data resnet18 --rel-l2 2e-4",
                   "tune verify model.onnx --inputs in.npz --per-node"},
  });
  auto& state = command.state<VerifyCommand>();
  add_shared_options(command, state.shared, {Shared::kModelOrLibrary});
  command.option("--test-data", "DIR", state.verify.test_data, "A folder of test_data_set_K folders, or one of those");
  command.option("--rtol", "X", state.verify.tolerance.rtol, "Relative tolerance (default: data.json's, or 1e-3)");
  command.option("--atol", "X", state.verify.tolerance.atol, "Absolute tolerance (default: data.json's, or 1e-4)");
  command.option("--rel-l2", "X", state.verify.tolerance.rel_l2, "Limit each output's relative L2 error instead");
  command.flag("--per-node", state.verify.per_node, "Name the first node that departs from the reference interpreter");
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kSeed, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return verify(state); });
}

}  // namespace tilewright
