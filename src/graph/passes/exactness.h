// The rule that admits forms which save multiplications of floats: Winograd's, and paired steps.
//
// They mix values that the operator keeps apart. So their rounding errors follow an output's neighbours and not just
// its own terms, whole numbers do not stay whole, and a sum of positive terms can come out negative. A sum may mix if
// - all its filters look learned (graph/passes/learned_weights.h), and
// - it meets no step and no end of a domain before the next learned layer (graph/passes/edges.h).
// The third condition is on the data, so the kernels check it as they run (schedules/emit/outline.h). Space enforces
// the verdict, wherever a schedule comes from.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tilewright {

// For each tensor of a graph of stages: whether it comes from a sum that may mix.
std::vector<bool> sums_that_may_mix(const Graph& graph);

// Passes that on to the tasks. Equal tasks share a kernel, so it must hold for every use.
void mark_tasks_that_may_mix(Graph& graph, const std::vector<bool>& may_mix);

}  // namespace tilewright
