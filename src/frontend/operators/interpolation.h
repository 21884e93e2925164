// The weight that interpolation gives to a sample at some distance.
#pragma once

#include "ir/expr.h"

namespace tilewright::frontend {

inline Expr linear_weight(const Expr& distance) { return max(1 - abs(distance), 0); }

// Keys' cubic convolution, with `a` its slope at a distance of 1.
inline Expr cubic_weight(const Expr& distance, float a) {
  const Expr d = abs(distance);
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, select(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

}  // namespace tilewright::frontend
