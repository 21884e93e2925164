// From the times of a library's kernels to those of its layers.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/backend.h"

namespace tilewright {

// The inputs that tuning will time, if the user chose their sizes and the model runs on them, and else the sample.
std::vector<NamedArrays> inputs_to_time(const Backend& backend, const ModelOptions& options, const Library& library,
                                        const NamedArrays& sample);

// By site: the Workload::id() at each set of sizes, under the default layouts.
using LayerWorkloads = std::map<std::string, std::set<std::string>>;
LayerWorkloads layer_workloads(const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& target);

// By site. Layers of one workload share its time evenly.
std::map<std::string, double> layer_seconds(const LayerWorkloads& layers, const std::vector<StepTime>& steps);

}  // namespace tilewright
