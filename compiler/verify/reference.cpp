#include "compiler/verify/reference.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/cpu/compile.h"
#include "graph/interpreter.h"
#include "support/patterns.h"

namespace tilewright {
namespace {

std::vector<Array> arguments_for(const Graph& graph, const NamedArrays& inputs) {
  std::vector<Array> arguments;
  for (const std::string& name : graph.input_names) {
    const auto given = std::ranges::find(inputs, name, &NamedArray::name);
    if (given == inputs.end() && !graph.input_defaults.contains(name)) {
      throw InputError({Term::kInputs, concat("the input '", name, "' is missing")});
    }
    arguments.push_back(given != inputs.end() ? given->array : graph.input_defaults.at(name));
  }
  return arguments;
}

TensorIds named_tensors(const Graph& graph) {
  TensorIds named;
  for (const Step& step : graph.main.steps)
    std::ranges::copy_if(step.outputs, std::back_inserter(named), [&](TensorId id) { return !graph[id].name.empty(); });
  return named;
}

// A tensor inside a model can be of any size, and a sum's rounding error follows its terms rather than its result.
Tolerance scaled_to(const Array& expected, Tolerance tolerance) {
  if (!is_float(expected.type()) || tolerance.atol || tolerance.rel_l2) return tolerance;
  double largest = 1;
  for (std::int64_t position = expected.size(); position-- > 0;) {
    const double magnitude = std::abs(expected.real_at(position));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  tolerance.atol = Tolerance::kDefaultAtol * largest;
  return tolerance;
}

DataSet evaluated(const Graph& graph, std::string name, const NamedArrays& inputs) {
  const std::vector<Array> outputs = evaluate(graph, arguments_for(graph, inputs)).outputs;
  DataSet data{.name = std::move(name), .inputs = inputs};
  for (std::size_t k = 0; k < outputs.size(); ++k) data.expected.push_back({graph.output_names[k], outputs[k]});
  return data;
}

// A lone number is a setting, and a few integers are a shape or lengths.
bool holds_data(const Array& input) {
  constexpr std::int64_t kLongestList = 16;
  if (is_float(input.type())) return input.size() > 1;
  return (is_integer(input.type()) || input.type() == DType::kBool) && input.size() > kLongestList;
}

// Sums of it stay far below the largest value of the type.
double outlier_for(DType type) { return is_half(type) ? 100 : 1e4; }

// What an outlier reaches has errors in proportion to it, which a network can magnify without limit. Everything else
// must be as right as ever. Where it changes most of a tensor, the rest is equal only by chance.
Excused reached_by_outlier(const Array& with, const Array& without) {
  if (with.type() == DType::kString) return {};
  Excused reached(with.size(), true);
  for (std::int64_t position = 0; with.dims() == without.dims() && position < std::ssize(reached); ++position)
    reached[position] = with.real_at(position) != without.real_at(position);
  if (2 * std::ranges::count(reached, true) > std::ssize(reached)) reached.assign(reached.size(), true);
  return reached;
}

}  // namespace

DataSet reference_data_set(const Model& model, const NamedArrays& inputs) {
  return evaluated(import_model(model.source, model.import), "reference", inputs);
}

std::vector<DataSet> varied_data_sets(const Model& model, const NamedArrays& smooth, const CompilerOptions& options) {
  const Graph graph = import_model(model.source, model.import);
  std::vector<DataSet> sets{evaluated(graph, "reference", smooth)};
  Rng rng(options.seed);
  const auto add = [&](const char* name, bool floats_only, const std::function<Array(const Array&, Rng&)>& vary) {
    NamedArrays inputs = smooth;
    bool differs = false;
    for (auto& [input_name, array] : inputs) {
      if (!holds_data(array) || (floats_only && !is_float(array.type()))) continue;
      array = vary(array, rng);
      differs = true;
    }
    try {
      if (differs) sets.push_back(evaluated(graph, concat("reference, ", name), inputs));
      return differs;
    } catch (const InputError& error) {
      options.on_note(say("the model refuses ", name, ", so that is not tried: ", error.problem().cause));
      return false;
    }
  };
  add("zeros and ones", false, as_zeros_and_ones);
  add("sparse data", false, made_sparse);
  if (add("an outlier", true, [](const Array& x, Rng& rng) { return with_outlier(x, outlier_for(x.type()), rng); })) {
    for (const auto& [with, without] : std::views::zip(sets.back().expected, sets.front().expected))
      sets.back().excused[with.name] = reached_by_outlier(with.array, without.array);
  }
  return sets;
}

NodeComparison compare_nodes(Compilation& compilation, const NamedArrays& inputs, const Tolerance& tolerance) {
  const Model& fused = compilation.backend().model();
  CompilerOptions options = compilation.options();
  options.model.no_graph_passes = true;
  options.on_note = [](const Message&) {};
  Model unfused =
      load_model(fused.source, options.model, nullptr, fused.import.sample_inputs, fused.passes.packs_weights);
  const TensorIds exposed = named_tensors(unfused.graph);
  expose(unfused.graph, exposed);
  const std::unique_ptr<Backend> backend = open_backend(std::move(unfused), compilation.testbed(), options);
  Plan plan = resolve(*backend, compilation.log()).plan;
  plan.rewrites.clear();  // They would take the graph from the file again, without these outputs.
  const NamedArrays outputs = backend->build_to_compare(plan).run(inputs);
  std::map<TensorId, Array> actual;
  for (std::size_t k = 0; k < exposed.size(); ++k) actual.emplace(exposed[k], outputs[k].array);

  NodeComparison result;
  const Graph graph = import_model(fused.source, fused.import);
  evaluate(graph, arguments_for(graph, inputs), [&](const Step& step, TensorId id, const Array& expected) {
    if (result.first_departure || !actual.contains(id)) return;
    ++result.tensor_count;
    const Comparison comparison = compare({graph[id].name, actual.at(id)}, expected, scaled_to(expected, tolerance));
    const Origin origin = step.origins.empty() ? Origin{} : step.origins[0];
    if (!comparison.passed()) result.first_departure = {origin.node, origin.op_type, comparison};
  });
  return result;
}

}  // namespace tilewright
