// String conversions and key lookup, for other families of operators.
#pragma once

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// Casts to and from strings. A parsed number has the widest type of the same kind as `type`.
Tensor printed(const Node& node, const Tensor& x);
Tensor parsed(const Node& node, const Tensor& x, DType type);

// For each element of `x`, its position in a list of strings or numbers, or else the list's length. NaN equals NaN,
// and of equal keys the first counts.
Tensor positions_among(const Node& node, const Tensor& x, const Array& keys);

}  // namespace tilewright::frontend
