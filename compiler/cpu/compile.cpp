#include "compiler/cpu/compile.h"

#include "compiler/dump.h"
#include "schedules/space/space.h"
#include "support/hash.h"

namespace tilewright {
namespace {

auto lowering(const Plan& plan, const CpuTarget& target) {
  return [&](const Workload& workload) {
    const Space space(workload, target);
    const auto chosen = plan.schedules.find(workload.id());
    return space.lower(chosen == plan.schedules.end() ? space.default_schedule() : chosen->second);
  };
}

}  // namespace

ScheduledGraph schedule_graph(const Graph& graph, const std::vector<SizeValues>& typical, const Plan& plan,
                              const CpuTarget& target, const std::string& dump) {
  const std::vector<Layout> layouts = assign_layouts(graph, plan.layout_policy, target.vector_bytes, plan.rewrites);
  if (!dump.empty()) dump_plan(dump, graph, layouts, plan, typical.front());
  const auto at_larger_sizes = [&](const Workload& workload) {
    return workload.sizes.empty() ? std::nullopt : Space(workload, target).at_larger_sizes();
  };
  return {graph, layouts, typical, lowering(plan, target), dump, at_larger_sizes};
}

CompiledModel compile_for_cpu(const Graph& graph, const std::vector<SizeValues>& typical, const Plan& plan,
                              const CpuTarget& target, const BuildOptions& options, std::uint64_t model_hash) {
  return compile_model(schedule_graph(graph, typical, plan, target, options.dump), target,
                       {options.name, to_hex(model_hash)});
}

CompiledModel compile_untuned(const Graph& graph, const std::vector<Layout>& layouts,
                              const std::vector<SizeValues>& typical, const CpuTarget& target) {
  return compile_model({graph, layouts, typical, lowering({}, target)}, target, {BuildOptions{}.name, ""});
}

Library link_and_load(const CompiledModel& compiled, const std::shared_ptr<Runner>& workers) {
  const File file = File::in_memory();
  link_shared_library(compiled, file);
  return Library::load(file, compiled.target.threads, workers);
}

Library build_untuned(const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& target) {
  return link_and_load(compile_for_cpu(graph, typical, {}, target));
}

void expose(Graph& graph, const TensorIds& tensors) {
  graph.main.results = tensors;
  graph.caches.clear();
  graph.output_names.clear();
  for (const TensorId id : tensors) graph.output_names.push_back("tensor" + std::to_string(id));
}

}  // namespace tilewright
