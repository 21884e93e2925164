// The three linear maps of Winograd's F(m, 3), derived by interpolation at m + 1 points and infinity.
// They are written as sparse sums, because LLVM may not drop a multiplication by zero.
#pragma once

#include <cstddef>
#include <functional>

#include "ir/expr.h"

namespace tilewright {

// Each works along one dimension. Elementwise, transformed inputs times transformed weights are transformed outputs.
Exprs transform_inputs(const Exprs& inputs);                       // m + 2 values to m + 2.
Exprs transform_weights(const Exprs& weights, std::size_t count);  // 3 values to `count`, which is m + 2.
Exprs transform_outputs(const Exprs& products);                    // m + 2 values to m.

// Applies one of them along both dimensions of a square of values, which is given and returned row by row.
Exprs in_both_dimensions(const Exprs& square, std::size_t side, const std::function<Exprs(const Exprs&)>& transform);

}  // namespace tilewright
