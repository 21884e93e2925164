#include "compiler/accelerator/sensitivity.h"

#include <algorithm>
#include <ranges>

#include "compiler/cpu/compile.h"
#include "measure/compare/metrics.h"
#include "measure/interrupt.h"

namespace tilewright {
namespace {

// Every site takes a run on each sample, so a large model gets fewer samples.
constexpr double kMultiplyAddsToSpend = 2e12;
constexpr double kMostSamples = 4;

// The graph gets a last input with a step for each site. A step of zero leaves the site's result as it is.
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
    steps.push_back({.action = Compute{select(unit > 0.0F, unary(Op::kRound, value / unit) * unit, value)},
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

std::vector<double> errors_of_rounding(const AcceleratorBackend& backend, std::span<const Site> sites,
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

  std::vector<double> errors(sites.size());
  for (std::size_t site = 0; site < sites.size(); ++site) {
    std::vector<float> one = none;
    one[site] = all[site];
    for (const Probe& probe : probes) errors[site] += error_with(probe, one) / static_cast<double>(probes.size());
  }
  return errors;
}

}  // namespace tilewright
