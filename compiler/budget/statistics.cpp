#include "compiler/budget/statistics.h"

#include <cmath>
#include <ranges>

#include "compiler/cpu/compile.h"
#include "graph/narrow/channels.h"
#include "graph/narrow/steps.h"
#include "measure/interrupt.h"
#include "quantise/calibration.h"
#include "runtime/os/parallel.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostSamples = 32;

// The step that writes out what a layer's weights multiply.
std::optional<Step> observer_of(const Step& layer, Graph& graph) {
  const auto& run = std::get<RunTask>(layer.action);
  const std::optional<Stage> inputs = weighted_inputs(*run.task);
  if (!inputs) return std::nullopt;
  Bindings sizes;
  for (const auto& [symbol, size] : std::views::zip(run.task->sizes, run.sizes)) sizes.emplace(symbol->name, size);
  Step observer = layer;
  observer.outputs = {graph.add_tensor({.type = {DType::kFloat32, substitute(inputs->shape, sizes)}})};
  set_task({run.task->inputs, {*inputs}, run.task->sizes}, observer);
  return observer;
}

}  // namespace

std::vector<float> to_three_digits(std::vector<float> values) {
  for (float& value : values) {
    const double unit = std::pow(10.0, std::floor(std::log10(std::abs(value))) - 2);
    value =
        std::abs(value) > 1e-30F && std::abs(value) < 1e30F ? static_cast<float>(std::round(value / unit) * unit) : 0;
  }
  return values;
}

std::map<std::string, ChannelStatistics> channel_statistics(Graph graph, const std::set<std::string>& sites,
                                                            const std::vector<SizeValues>& typical,
                                                            std::span<const NamedArrays> samples,
                                                            const Testbed& testbed) {
  std::vector<std::string> observed;
  TensorIds tensors;
  std::vector<Step> steps;
  for (const Step& step : graph.main.steps) {
    steps.push_back(step);
    if (!std::holds_alternative<RunTask>(step.action) || !sites.contains(graph[step.outputs[0]].site)) continue;
    if (std::optional<Step> observer = observer_of(step, graph)) {
      observed.push_back(graph[step.outputs[0]].site);
      tensors.push_back(observer->outputs[0]);
      steps.push_back(*std::move(observer));
    }
  }
  if (observed.empty()) return {};
  graph.main.steps = std::move(steps);
  expose(graph, tensors);
  const Library library = link_and_load(compile_for_cpu(graph, typical, {}, testbed.cpu()), testbed.workers());

  std::vector<ChannelObserver> observers(observed.size());
  for (const NamedArrays& sample : samples | std::views::take(kMostSamples)) {
    stop_if_interrupted();
    const NamedArrays values = library.run(sample);
    parallel_for(observers.size(), [&](std::size_t i) {
      observers[i].add(values[i].array, static_cast<int>(values[i].array.dims().size()) - 1);
    });
  }
  std::map<std::string, ChannelStatistics> statistics;
  for (const auto& [site, observer] : std::views::zip(observed, observers))
    statistics[site] = {to_three_digits(observer.means()), to_three_digits(observer.peaks())};
  return statistics;
}

}  // namespace tilewright
