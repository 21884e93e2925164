#include "compiler/accelerator/sensitivity.h"

#include <algorithm>
#include <ranges>

#include "compiler/cpu/compile.h"
#include "measure/compare/metrics.h"
#include "measure/interrupt.h"

namespace tilewright {
namespace {

// Every site takes two runs on each sample, so a large model gets fewer samples.
constexpr double kMultiplyAddsToSpend = 1e12;
constexpr double kMostSamples = 4;

// Rounding to so few bits of mantissa is about as noisy as a product of bytes. A mantissa's mean square is 2.16.
constexpr int kDroppedBits = 23 - 5;
constexpr double kMantissaNoise = 1.0 / (32 * 32) / 12 / 2.16;
// Outputs such as labels may not move at all in a probe. The layers' own noise then ranks them.
constexpr double kLeastSensitivity = 1e-6;

Expr with_short_mantissa(const Expr& value) {
  const Expr bits = bitcast(DType::kInt32, value) + (1 << (kDroppedBits - 1));
  return bitcast(DType::kFloat32, binary(Op::kAnd, bits, -(1 << kDroppedBits)));
}

// The graph gets a last input with a number for each site. A positive one is a step to round the site's result to, a
// negative one shortens its mantissas, and zero leaves it as it is.
Graph with_rounding_switches(Graph graph, std::span<const Site> sites) {
  std::string name = "steps";
  while (std::ranges::contains(graph.input_names, name)) name += '_';
  const TensorId switches = graph.add_tensor({.type = {DType::kFloat32, {sites.size()}}, .name = name});
  graph.main.parameters.push_back(switches);
  graph.input_names.push_back(name);

  std::vector<Step> steps;
  for (Step& step : graph.main.steps) {
    const TensorId result = std::holds_alternative<Compute>(step.action) ? step.outputs[0] : -1;
    const auto site = std::ranges::find(sites, result, &Site::result);
    steps.push_back(std::move(step));
    if (site == sites.end() || graph[result].type.element != DType::kFloat32) continue;
    const TensorId exact = steps.back().outputs[0] = graph.add_tensor({.type = graph[result].type});
    const Expr value = load(DType::kFloat32, exact, axes_of(graph[result].type.shape));
    const Expr unit = load(DType::kFloat32, switches, {site - sites.begin()});
    const Expr rounded = unary(Op::kRound, value / unit) * unit;
    steps.push_back(
        {.action = Compute{select(unit > 0.0F, rounded, select(unit < 0.0F, with_short_mantissa(value), value))},
         .inputs = {exact, switches},
         .outputs = {result},
         .origins = steps.back().origins});
  }
  graph.main.steps = std::move(steps);
  return graph;
}

struct Probe {
  NamedArrays inputs;
  NamedArrays exact;
  double error_of_all = 0;
};

}  // namespace

std::vector<Sensitivity> sensitivities(const AcceleratorBackend& backend, std::span<const Site> sites,
                                       std::span<const NamedArrays> samples) {
  if (sites.empty()) return {};
  const Graph graph = with_rounding_switches(backend.imported().graph, sites);
  const Library library = link_and_load(backend.compile_in_float32(graph));
  const auto run = [&](NamedArrays inputs, const std::vector<float>& steps) {
    stop_if_interrupted();
    inputs.push_back({graph.input_names.back(), Array::of(DType::kFloat32, {std::ssize(steps)}, steps)});
    return library.run(inputs);
  };
  // An output that changes its shape counts as wholly wrong.
  const auto error_with = [&](const Probe& probe, const std::vector<float>& steps) {
    return std::min(std::ranges::max(squared_errors(run(probe.inputs, steps), probe.exact)), 1.0);
  };

  const std::vector<float> none(sites.size());
  const std::vector<float> all(std::from_range, sites | std::views::transform(&Site::result_step));
  std::vector<Probe> probes;
  for (const NamedArrays& inputs : samples) {
    Probe& probe = probes.emplace_back(inputs, run(inputs, none));
    probe.error_of_all = error_with(probe, all);
  }
  std::ranges::stable_sort(probes, std::greater{}, &Probe::error_of_all);
  const double macs = std::ranges::fold_left(sites | std::views::transform(&Site::macs), 1.0, std::plus{});
  const double affordable =
      std::clamp(kMultiplyAddsToSpend / macs / static_cast<double>(sites.size()), 1.0, kMostSamples);
  probes.resize(std::min(probes.size(), static_cast<std::size_t>(affordable)));

  const auto sensitivity = [&](std::size_t site, float rounding, double noise) {
    std::vector<float> one = none;
    one[site] = rounding;
    double total = 0;
    for (const Probe& probe : probes) total += noise > 0 ? error_with(probe, one) / noise : 0;
    return total / static_cast<double>(probes.size()) + kLeastSensitivity;
  };
  std::vector<Sensitivity> result;
  for (const auto& [position, site] : std::views::enumerate(sites)) {
    const double to_result = sensitivity(position, site.result_step, site.result_noise);
    // A layer that multiplies nothing passes on its inputs' rounding as it is.
    result.push_back({to_result, site.macs > 0 ? sensitivity(position, -1, kMantissaNoise) : to_result});
  }
  return result;
}

}  // namespace tilewright
