#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/reference.h"
#include "cli/subject.h"
#include "cli/workers.h"
#include "compiler/random_models.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

struct VerifyCommand {
  SharedOptions shared;
  std::string test_data;
  Tolerance tolerance;
  bool per_node = false;
};

struct Verdict {
  DataSet data;
  std::vector<Comparison> outputs;

  bool passed() const { return std::ranges::all_of(outputs, &Comparison::passed); }
};

Json to_json(const Comparison& comparison) {
  Json json{{"name", comparison.name},
            {"passed", comparison.passed()},
            {"rel_l2", comparison.rel_l2},
            {"max_abs_error", comparison.max_abs_error}};
  if (!comparison.passed()) json["difference"] = comparison.difference;
  return json;
}

void print_as_json(bool passed, const std::vector<Verdict>& verdicts, const std::optional<NodeComparison>& nodes,
                   const Json& layers) {
  Json json{{"passed", passed}, {"data_sets", Json::array()}};
  if (!layers.is_null()) json["layer_errors"] = layers;
  for (const Verdict& verdict : verdicts) {
    Json outputs = Json::array();
    for (const Comparison& output : verdict.outputs) outputs.push_back(to_json(output));
    json["data_sets"].push_back({{"name", verdict.data.name}, {"passed", verdict.passed()}, {"outputs", outputs}});
  }
  if (nodes) {
    json["compared_tensor_count"] = nodes->tensor_count;
    json["first_departure"] = nullptr;
    if (const auto& departure = nodes->first_departure) {
      json["first_departure"] = {{"node", departure->origin.node},
                                 {"op_type", departure->origin.op_type},
                                 {"tensor", to_json(departure->comparison)}};
    }
  }
  print_json(json);
}

void print_as_text(bool passed, const std::vector<Verdict>& verdicts, const std::optional<NodeComparison>& nodes,
                   const Json& layers) {
  print_layer_errors(layers);
  if (!layers.empty()) std::cout << "\n";
  const auto error_text = [](double error) { return concat(std::scientific, std::setprecision(1), error); };
  std::vector<Row> rows;
  for (const Verdict& verdict : verdicts) {
    for (const Comparison& output : verdict.outputs) {
      rows.push_back({verdict.data.name, output.name, error_text(output.rel_l2), error_text(output.max_abs_error),
                      output.passed() ? "ok" : output.difference});
    }
  }
  print_table({{"Against"}, {"Output"}, {"Relative L2", true}, {"Largest error", true}, {"Result"}}, rows);
  if (nodes && nodes->first_departure) {
    const auto& [origin, comparison] = *nodes->first_departure;
    std::cout << printable(concat("The first to depart from the reference is node '", origin.node, "' (",
                                  origin.op_type, "), in '", comparison.name, "': ", comparison.difference))
              << "\n";
  } else if (nodes) {
    std::cout << "Built node by node, the model matches the reference in " << count_of(nodes->tensor_count, "tensor")
              << (passed ? "\n" : ".\nSo the difference comes from a graph pass, a tuned schedule or the test data.\n");
  }
  std::cout << (passed ? "PASSED\n" : "FAILED\n");
}

std::vector<DataSet> data_sets_for(const std::string& test_data, const Subject& subject, const SharedOptions& options) {
  if (!test_data.empty()) return read_data_sets(test_data, subject.library.info(), options);
  const NamedArrays inputs = inputs_for(subject, options);
  // An accelerator's scales hold only for data like its calibration's.
  const bool may_vary = options.inputs.empty() && !subject.model.value().offload;
  return may_vary ? varied_data_sets(options, inputs) : std::vector{reference_data_set(options, inputs)};
}

ExitStatus verify(const VerifyCommand& command) {
  OutputGuard(command.shared).check();
  SharedOptions options = with_workers(command.shared);
  const bool has_test_data = !command.test_data.empty();
  if ((!has_test_data || command.per_node) && is_library_file(options.model)) {
    throw InputError({options.model, "the reference interpreter cannot run a built library",
                      command.per_node ? "give the .onnx file" : "give the .onnx file, or --test-data DIR"});
  }
  if (has_test_data) options.test_inputs = data_set_folders(command.test_data).front();
  const Tolerance usual = has_test_data ? tolerance_for(command.test_data, command.tolerance) : command.tolerance;
  const Subject subject = open_subject(options, !has_test_data);
  if (has_test_data && subject.model && draws_without_a_seed(*subject.model)) {
    note("the model draws random numbers without a seed, so stored outputs may not match; leave out --test-data");
  }
  const Tolerance tolerance = tolerance_on(subject.library, command.tolerance, usual);

  std::vector<Verdict> verdicts;
  for (const DataSet& data : data_sets_for(command.test_data, subject, options)) {
    verdicts.push_back({data, run_and_compare(subject.library, data, tolerance)});
  }
  const Verdict& worst = *std::ranges::min_element(verdicts, {}, &Verdict::passed);
  std::optional<NodeComparison> nodes;
  const bool is_accelerated = subject.model && subject.model->offload;
  const Json layers = is_accelerated ? layer_errors(*subject.model, options, worst.data.inputs) : Json();
  if (command.per_node && !is_accelerated) nodes = compare_nodes(options, worst.data.inputs, tolerance);

  const bool passed = worst.passed() && !(nodes && nodes->first_departure);
  (options.json ? print_as_json : print_as_text)(passed, verdicts, nodes, layers);
  return passed ? ExitStatus::kDone : ExitStatus::kCheckFailed;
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
  command.option("--test-data", "DIR", state.test_data, "A folder of test_data_set_K folders, or one of those");
  command.option("--rtol", "X", state.tolerance.rtol, "Relative tolerance (default: data.json's, or 1e-3)");
  command.option("--atol", "X", state.tolerance.atol, "Absolute tolerance (default: data.json's, or 1e-4)");
  command.option("--rel-l2", "X", state.tolerance.rel_l2, "Limit each output's relative L2 error instead");
  command.flag("--per-node", state.per_node, "Name the first node that departs from the reference interpreter");
  add_shared_options(command, state.shared,
                     {Shared::kInputs, Shared::kSeed, Shared::kDb, Shared::kTarget, Shared::kWorkers, Shared::kJson});
  command.on_run([&state] { return verify(state); });
}

}  // namespace tilewright
