// Tells weights that training made from those that somebody designed: masks, counts, box filters, filter banks and
// binary networks. Plain sums of those are exact, or keep their sign, and their users rely on it.
#pragma once

#include "graph/graph.h"

namespace tilewright {

// Whether a float contraction has constant weights that look learned, taken as a whole: dense, of both signs, and not
// whole numbers.
bool is_learned_layer(const Graph& graph, const Expr& reduction);

// Whether that holds for the weights of each output channel too. Pruning may have left some with nothing but zeros.
bool has_only_learned_filters(const Graph& graph, const Expr& reduction);

}  // namespace tilewright
