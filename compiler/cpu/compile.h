// From a graph of tasks and its plan to machine code. Every backend's library has such a part.
#pragma once

#include "graph/rewrites/plan.h"
#include "link/link.h"
#include "measure/library.h"
#include "tilewright/compiler.h"

namespace tilewright {

// `graph` has had the plan's rewrites. The result refers to it, and to `plan` and `target`. `dump` is a folder, or
// empty.
ScheduledGraph schedule_graph(const Graph& graph, const std::vector<SizeValues>& typical, const Plan& plan,
                              const CpuTarget& target, const std::string& dump);
CompiledModel compile_for_cpu(const Graph& graph, const std::vector<SizeValues>& typical, const Plan& plan,
                              const CpuTarget& target, const BuildOptions& options = {}, std::uint64_t model_hash = 0);

// With default schedules, and layouts that the caller has chosen.
CompiledModel compile_untuned(const Graph& graph, const std::vector<Layout>& layouts,
                              const std::vector<SizeValues>& typical, const CpuTarget& target);

// These leave no file. The library runs on one of `workers`, or without those in this process.
Library link_and_load(const CompiledModel& compiled, const std::shared_ptr<Runner>& workers = nullptr);
Library build_untuned(const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& target);

// Makes these tensors the graph's outputs, to see inside a model.
void expose(Graph& graph, const TensorIds& tensors);

}  // namespace tilewright
