// Lays an ensemble out in the tables of graph/patterns/forest.h, and adds the task that walks them.
#pragma once

#include "frontend/operators/trees/ensemble.h"

namespace tilewright::frontend {

// For `examples` as [row, feature], the votes of the leaves that each row reaches, combined: [row, target], in float32
// or float64. A target without votes gets the reducer's identity.
Tensor combined_votes(const Node& node, const Tensor& examples, const Ensemble& ensemble, Reducer reducer);

}  // namespace tilewright::frontend
