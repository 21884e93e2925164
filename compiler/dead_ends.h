// The paths of a model that could not be compiled. A library checks for them, and its build says so.
#pragma once

#include "graph/graph.h"
#include "tilewright/options.h"

namespace tilewright {

void report_dead_ends(const Graph& graph, const Notes& listener);

}  // namespace tilewright
