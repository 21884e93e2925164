// A site names a tensor by what is computed up to it. It depends on no name and on no weight's value, so a plan still
// fits a model that was trained or exported again. Tensors that are alike in all of that, such as attention's three
// projections, are told apart by their order.
#pragma once

#include "graph/graph.h"

namespace tilewright {

// Gives a site to each computed tensor that has none. A tensor keeps its site through all later passes.
void name_sites(Graph& graph);

}  // namespace tilewright
