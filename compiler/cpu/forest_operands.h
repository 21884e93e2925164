// A tree ensemble's work depends on its tables and on the paths that rows take, so its trials cannot use random ones.
#pragma once

#include <map>

#include "graph/workload.h"

namespace tilewright {

using GivenOperands = std::map<int, Array>;  // By position.

// The model's own tables, and rows that spread over the trees. Empty for any other workload.
GivenOperands forest_operands(const Workload& workload, const Graph& graph);

}  // namespace tilewright
