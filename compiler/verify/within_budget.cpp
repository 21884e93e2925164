#include "compiler/verify/within_budget.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <ranges>

#include "compiler/budget/promise.h"
#include "measure/compare/metrics.h"
#include "quantise/calibration.h"

namespace tilewright {
namespace {

// One output on several data sets.
struct Outputs {
  std::vector<NamedArrays> actual;
  std::vector<NamedArrays> expected;
  std::vector<Comparison*> comparisons;
};

void judge(const Outputs& outputs, const ErrorBudget& allowance) {
  // Only a wrong shape, a NaN or an infinity takes the cosine's error to infinity.
  const auto error_on = [&](std::size_t set, Metric metric) {
    return error_of(metric, std::span(outputs.actual).subspan(set, 1), std::span(outputs.expected).subspan(set, 1));
  };
  // A share of changed answers means little on one data set.
  const double pooled =
      allowance.metric == Metric::kTop1 ? error_of(Metric::kTop1, outputs.actual, outputs.expected) : 0;
  for (std::size_t set = 0; set < outputs.comparisons.size(); ++set) {
    if (std::isinf(error_on(set, Metric::kCosine))) continue;  // Its comparison says where.
    const double own = allowance.metric == Metric::kCommand ? 0 : error_on(set, allowance.metric);
    const double error = allowance.metric == Metric::kTop1 && own > 0 ? pooled : own;
    outputs.comparisons[set]->difference = error <= allowance.limit
                                               ? ""
                                               : concat("the ", name_of(allowance.metric), " error is ",
                                                        std::setprecision(3), error, ", above ", allowance.limit);
  }
}

// The command scores whole libraries, so the question is whether its check would still keep every layer.
DataSetResult result_of_command(Compilation& compilation) {
  const Trade& trade = *compilation.trade();
  const Trade checked = compilation.float32_backend().confirm_trade(trade, compilation.resolution().plan);
  const bool holds = checked.arithmetics() == trade.arithmetics();
  return {"float32 build", {{"score", holds ? "" : concat("it falls by more than ", trade.budget.limit)}}, holds};
}

}  // namespace

std::optional<ErrorBudget> allowance_of(const LibraryInfo& library, const Notes& on_note) {
  std::optional<ErrorBudget> budget = budget_of(library);
  if (!budget) return std::nullopt;
  if (budget->metric == Metric::kCommand) {
    on_note(
        say("the budget limits a command's score, so outputs need only match in shapes, NaNs and infinities; the "
            "score itself is checked for a model with ",
            Term::kMetricCommand, " and ", Term::kCalibrate));
    return budget;
  }
  on_note(concat("the build has an error budget of ", to_text(*budget), ", so the limit is ",
                 kUnseenAllowance * budget->limit, ": inputs that tuning never saw get ", kUnseenAllowance,
                 " times the budget"));
  budget->limit *= kUnseenAllowance;
  return budget;
}

std::vector<DataSetResult> results_within(const ErrorBudget& allowance, const Library& library,
                                          const std::vector<DataSet>& sets) {
  std::vector<DataSetResult> results(sets.size());
  std::map<std::string, Outputs> by_name;
  for (const auto& [data, result] : std::views::zip(sets, results)) {
    result = {data.name, std::vector<Comparison>(data.expected.size())};
    const NamedArrays outputs = library.run(data.inputs);
    for (const auto& [expected, comparison] : std::views::zip(data.expected, result.outputs)) {
      const NamedArray& actual = *std::ranges::find(outputs, expected.name, &NamedArray::name);
      comparison = compare(actual, expected.array, {.rel_l2 = INFINITY});
      Outputs& same = by_name[expected.name];
      same.actual.push_back({actual});
      same.expected.push_back({expected});
      same.comparisons.push_back(&comparison);
    }
  }
  for (const Outputs& outputs : by_name | std::views::values) judge(outputs, allowance);
  for (DataSetResult& result : results) result.passed = std::ranges::all_of(result.outputs, &Comparison::passed);
  return results;
}

std::vector<DataSetResult> results_on_samples(Compilation& compilation, const ErrorBudget& allowance,
                                              const Library& library, const Library& float32) {
  if (allowance.metric == Metric::kCommand) return {result_of_command(compilation)};
  std::vector<DataSet> sets;
  const std::vector<std::string> samples = calibration_samples(compilation.options().calibrate);
  for_each_sample(compilation.float32_backend().model().graph, samples, [&](const NamedArrays& inputs) {
    const std::string name = std::filesystem::path(samples[sets.size()]).filename();
    sets.push_back({"float32 build, " + name, inputs, float32.run(inputs)});
  });
  return results_within(allowance, library, sets);
}

}  // namespace tilewright
