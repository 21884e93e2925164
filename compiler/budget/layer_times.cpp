#include "compiler/budget/layer_times.h"

#include <ranges>

namespace tilewright {

std::vector<NamedArrays> inputs_to_time(const Backend& backend, const ModelOptions& options, const Library& library,
                                        const NamedArrays& sample) {
  const SampleInputs inputs = backend.sample_inputs();
  if (inputs.are_generated && options.opt_shapes.empty() && options.opt_dims.empty() &&
      !backend.model().graph.is_decoder)
    return {sample};
  try {
    for (const NamedArrays& set : inputs.sets) library.run(set);
  } catch (const InputError& error) {
    if (!inputs.are_generated || error.problem().where == Term::kWorker) throw;
    return {sample};
  }
  return inputs.sets;
}

LayerWorkloads layer_workloads(const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& target) {
  const std::vector<Layout> layouts = assign_layouts(graph, Plan{}.layout_policy, target.vector_bytes);
  LayerWorkloads layers;
  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) return;
    for (const SizeValues& sizes : typical)
      layers[graph[step.outputs[0]].site].insert(workload_of(step, layouts, sizes).id());
  });
  return layers;
}

std::map<std::string, double> layer_seconds(const LayerWorkloads& layers, const std::vector<StepTime>& steps) {
  std::map<std::string, double> totals;
  for (const StepTime& step : steps) totals[step.workload] += step.seconds;
  std::map<std::string, int> uses;
  for (const std::string& workload : layers | std::views::values | std::views::join) ++uses[workload];
  std::map<std::string, double> seconds;
  for (const auto& [site, workloads] : layers) {
    for (const std::string& workload : workloads) seconds[site] += totals[workload] / uses[workload];
  }
  return seconds;
}

}  // namespace tilewright
