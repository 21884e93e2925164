#include "cli/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>

#include "cli/output.h"
#include "compiler/random_models.h"
#include "compiler/resolve.h"
#include "graph/interpreter.h"
#include "support/error.h"
#include "support/patterns.h"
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

DataSet reference_data_set(const SharedOptions& options, const NamedArrays& inputs) {
  return evaluated(import_model(options.model, model_options(options).import), "reference", inputs);
}

std::vector<DataSet> varied_data_sets(const SharedOptions& options, const NamedArrays& smooth) {
  const Graph graph = import_model(options.model, model_options(options).import);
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
      note(concat("the model refuses ", name, ", so that is not tried: ", error.problem().cause.text()));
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
