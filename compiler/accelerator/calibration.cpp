#include "compiler/accelerator/calibration.h"

#include <cmath>
#include <iomanip>
#include <ranges>

#include "compiler/accelerator/backend.h"
#include "compiler/cpu/compile.h"
#include "measure/compare/metrics.h"
#include "measure/interrupt.h"
#include "runtime/os/parallel.h"
#include "support/format.h"

namespace tilewright {
namespace {

constexpr double kDefaultPercentile = 99.99;
// A budget has to hold on inputs that no sample shows, and on those, clipping costs far more than coarser steps do.
constexpr float kHeadroomForBudgets = 1.5;

}  // namespace

Calibration calibrated(const AcceleratorBackend& backend, const std::vector<std::string>& samples) {
  const Graph& graph = backend.imported().graph;
  const std::vector<Observed> observed = tensors_to_observe(backend.imported(), backend.partition().unscaled);
  if (observed.empty()) return {};
  const TensorIds tensors(std::from_range, observed | std::views::transform(&Observed::tensor));
  std::vector<SpreadObserver> observers(backend.options().budget ? observed.size() : 0);
  const auto run = [&](const NamedArrays& inputs) {
    stop_if_interrupted();
    NamedArrays values = backend.float_values(tensors, inputs);
    parallel_for(observers.size(), [&](std::size_t i) { observers[i].add(values[i].array, observed[i].channel_axis); });
    return values;
  };
  const std::optional<double> percentile = backend.options().accelerator.percentile;
  const bool leaves_room = backend.options().budget && !percentile;
  Calibration calibration{
      calibrate(graph, observed, samples, percentile.value_or(leaves_room ? 100 : kDefaultPercentile), run)};
  for (float& step : calibration.scales.steps | std::views::values) step *= leaves_room ? kHeadroomForBudgets : 1;
  for (const auto& [tensor, observer] : std::views::zip(observed, observers))
    calibration.spreads[graph[tensor.tensor].name] = observer.spread();
  return calibration;
}

// They are evenly spaced, since a folder may be sorted by class or by length.
SplitSamples split_samples(const std::string& folder) {
  constexpr std::size_t kMostHeldBack = 8;
  const std::vector<std::string> samples = calibration_samples(folder);
  const std::size_t count = samples.size() == 1 ? 0 : std::clamp(samples.size() / 4, 1UZ, kMostHeldBack);
  SplitSamples split;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const bool is_held_back = (i + 1) * count / samples.size() > i * count / samples.size();
    (is_held_back ? split.held_back : split.calibrating).push_back(samples[i]);
  }
  return split;
}

std::string to_text(const CalibrationError& error) {
  return concat(std::setprecision(2), error.rel_l2, " on ", count_of(error.samples, "sample"),
                error.is_held_back ? " held back from calibration" : ", which also calibrated it");
}

CalibrationError checked_error(const AcceleratorBackend& backend, const std::string& folder) {
  const auto [calibrating, held_back] = split_samples(folder);
  const Library float32 = link_and_load(backend.compile_in_float32(backend.imported().graph));
  const Library int8 = link_and_load(backend.compile_here(backend.settings()));
  CalibrationError result{.is_held_back = !held_back.empty()};
  for_each_sample(
      backend.imported().graph, held_back.empty() ? calibrating : held_back, [&](const NamedArrays& inputs) {
        stop_if_interrupted();
        const double error = error_of(Metric::kRelL2, std::array{int8.run(inputs)}, std::array{float32.run(inputs)});
        result.rel_l2 = std::max(result.rel_l2, error);
        ++result.samples;
      });
  if (result.rel_l2 <= kInt8RelL2) return result;

  const Message unchecked = say("; or build without a check from the file that ", Term::kInspect, " writes with ",
                                Term::kCalibrate, " and ", Term::kScales);
  if (std::isinf(result.rel_l2)) {
    throw InputError(
        {backend.model().source.path, "in int8, a sample gives an output another shape or other NaNs than in float32",
         say("judge it by your own score, with ", Term::kMaxError, " and ", Term::kMetricCommand, unchecked)});
  }
  throw InputError(
      {backend.model().source.path,
       concat("in int8, the relative L2 error is ", to_text(result), ", and the limit is ", kInt8RelL2),
       say("give ", Term::kMaxError, " the error that you allow, and layers get the precision for it", unchecked)});
}

}  // namespace tilewright
