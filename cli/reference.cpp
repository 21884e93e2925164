#include "cli/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "builder/random_models.h"
#include "builder/resolve.h"
#include "graph/interpreter.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::vector<Array> arguments_for(const Graph& graph, const NamedArrays& inputs) {
  std::vector<Array> arguments;
  for (const std::string& name : graph.input_names) {
    const auto given = std::ranges::find(inputs, name, &NamedArray::name);
    if (given == inputs.end() && !graph.input_defaults.contains(name)) {
      throw InputError({"--inputs", concat("the input '", name, "' is missing")});
    }
    arguments.push_back(given != inputs.end() ? given->array : graph.input_defaults.at(name));
  }
  return arguments;
}

// Replaces the outputs, and returns the new ones.
TensorIds expose_named_tensors(Graph& graph) {
  graph.main.results.clear();
  graph.output_names.clear();
  for (const Step& step : graph.main.steps) {
    for (const TensorId id : step.outputs) {
      if (graph[id].name.empty()) continue;
      graph.main.results.push_back(id);
      graph.output_names.push_back(concat("tensor", id));
    }
  }
  return graph.main.results;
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

}  // namespace

DataSet reference_data_set(const SharedOptions& options, const NamedArrays& inputs) {
  const Graph graph = import_model(options.model, model_options(options).import);
  const std::vector<Array> outputs = evaluate(graph, arguments_for(graph, inputs)).outputs;
  DataSet data{.name = "reference", .inputs = inputs};
  for (std::size_t k = 0; k < outputs.size(); ++k) data.expected.push_back({graph.output_names[k], outputs[k]});
  return data;
}

NodeComparison compare_nodes(const SharedOptions& options, const NamedArrays& inputs, const Tolerance& tolerance) {
  ModelOptions unfused = model_options(options);
  unfused.passes.simplify_and_fuse = false;
  Model model = with_repeating_draws(load_model(options.model, unfused));
  const TensorIds exposed = expose_named_tensors(model.graph);
  const Target target = chosen_target(options);
  const Recipe recipe = resolve(model, Log::open_to_read(options.db), target).recipe;
  const NamedArrays outputs = Library::build(model, recipe, target, options.workers).run(inputs);
  std::map<TensorId, Array> actual;
  for (std::size_t k = 0; k < exposed.size(); ++k) actual.emplace(exposed[k], outputs[k].array);

  NodeComparison result;
  const Graph graph = import_model(options.model, unfused.import);
  evaluate(graph, arguments_for(graph, inputs), [&](const Step& step, TensorId id, const Array& expected) {
    if (result.first_departure || !actual.contains(id)) return;
    ++result.tensor_count;
    const Comparison comparison = compare({graph[id].name, actual.at(id)}, expected, scaled_to(expected, tolerance));
    if (!comparison.passed()) result.first_departure = {step.origins.empty() ? Origin{} : step.origins[0], comparison};
  });
  return result;
}

}  // namespace tilewright
