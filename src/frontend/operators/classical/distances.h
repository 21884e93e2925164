// Distances between all pairs of rows of two matrices.
#pragma once

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// From [m, feature] and [n, feature], the squared Euclidean distances as [m, n].
Tensor squared_distances(const Node& node, const Tensor& a, const Tensor& b);

}  // namespace tilewright::frontend
