#include "compiler/budget/judge.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/budget/metric_command.h"
#include "compiler/budget/promise.h"
#include "compiler/cpu/compile.h"
#include "measure/compare/metrics.h"
#include "measure/interrupt.h"
#include "quantise/calibration.h"
#include "support/format.h"

namespace tilewright {
namespace {

// Every other one comes first, so that both halves span a folder that is sorted by class or by length.
std::vector<std::string> samples_in_two_halves(const CompilerOptions& options) {
  const std::vector<std::string> files = calibration_samples(options.calibrate);
  if (files.size() < 2) {
    throw InputError({Term::kCalibrate, concat("'", options.calibrate, "' holds one sample, so none can be held back"),
                      "give a folder of at least 2 samples, each in a file of its own; 16 or more are best"});
  }
  std::vector<std::string> ordered(std::from_range, files | std::views::stride(2));
  ordered.append_range(files | std::views::drop(1) | std::views::stride(2));
  return ordered;
}

// The errors of real inputs have a long upper tail. So it is taken to be log-normal, as wide as the samples above the
// median show, and followed for five standard deviations. That may use the quarter that the promise adds.
double likely_worst(std::vector<double> errors) {
  constexpr double kDeviations = 5;
  constexpr double kMostCaution = 4;  // Times the worst sample, however uneven the samples are.
  std::ranges::sort(errors);
  const double worst = errors.back();
  const std::span upper = std::span(errors).subspan((errors.size() - 1) / 2);
  const double median = upper.front();
  if (median == 0 || std::isinf(worst) || upper.size() == 1) return worst;
  double squares = 0;
  for (const double error : upper) squares += std::pow(std::log(error / median), 2);
  const double deviation = std::sqrt(squares / static_cast<double>(upper.size() - 1));
  return std::clamp(median * std::exp(kDeviations * deviation) / kUnseenAllowance, worst, kMostCaution * worst);
}

// Few answers are close calls. So these outputs are twice as far from the expected ones, which shows the near misses.
NamedArrays exaggerated(NamedArrays actual, const NamedArrays& expected) {
  for (const auto& [output, wanted] : std::views::zip(actual, expected)) {
    const Array got = output.array;
    if (!is_float(got.type()) || got.dims() != wanted.array.dims()) continue;
    output.array = Array(got.type(), got.dims());
    for (std::int64_t i = 0; i < got.size(); ++i) {
      const double value = got.real_at(i);
      output.array.set_real(i, std::isfinite(value) ? 2 * value - wanted.array.real_at(i) : value);
    }
  }
  return actual;
}

}  // namespace

Build::Build(CompiledModel compiled, const std::shared_ptr<Runner>& workers)
    : model(std::move(compiled)), library(link_and_load(model, workers)) {}

Judge::Judge(const Backend& float32, const Testbed& testbed, const CompilerOptions& options)
    : Judge({float32.compile({}, {}, Randomness::kRepeating), testbed.workers()}, float32.model().graph, options) {}

Judge::Judge(const Build& float32, const Graph& graph, const CompilerOptions& options)
    : budget_(options.budget.value()), files_(samples_in_two_halves(options)), float32_(float32.library) {
  for_each_sample(graph, files_, [&](const NamedArrays& inputs) {
    stop_if_interrupted();
    outputs_.push_back(float32_.run(inputs));
    inputs_.push_back(inputs);
  });
  open_count_ = (inputs_.size() + 1) / 2;
  if (needs_builds()) float32_score_ = score_of(float32.model, budget_.command);
}

MeasuredError Judge::on_open_samples(const Runnable& model) const { return measure(model, open_count_); }

MeasuredError Judge::on_all_samples(const Build& build) const {
  if (!needs_builds()) return measure(std::bind_front(&Library::run, build.library), inputs_.size());
  const double fall = std::max(float32_score_ - score_of(build.model, budget_.command), 0.0);
  return {fall, fall};
}

MeasuredError Judge::measure(const Runnable& model, std::size_t count) const {
  const std::span expected = std::span(outputs_).first(count);
  std::vector<NamedArrays> actual;
  for (const NamedArrays& inputs : std::span(inputs_).first(count)) {
    stop_if_interrupted();
    actual.push_back(model(inputs));
  }
  if (budget_.metric == Metric::kTop1) {
    const double error = error_of(budget_.metric, actual, expected);
    for (const auto& [got, wanted] : std::views::zip(actual, expected)) got = exaggerated(std::move(got), wanted);
    return {error, std::max(error, error_of(budget_.metric, actual, expected))};
  }
  std::vector<double> errors;
  for (const auto& [got, wanted] : std::views::zip(actual, expected))
    errors.push_back(error_of(budget_.metric, {&got, 1}, {&wanted, 1}));
  // Half of the samples say too little about the tail.
  const double worst = std::ranges::max(errors);
  return {worst, count == inputs_.size() ? likely_worst(errors) : worst};
}

}  // namespace tilewright
