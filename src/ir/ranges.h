// Solves conditions for an axis, so that a loop can skip the points at which they are false.
#pragma once

#include "ir/expr.h"

namespace tilewright {

// The points from `begin` up to `end`. Both lie within the axis's extent, but `end` may be below `begin`.
struct AxisRange {
  Expr begin;
  Expr end;
  Exprs implied;  // The conditions that are true at each of those points.
};

// A range outside of which one of the conditions is false. Only comparisons that are linear in the axis narrow it.
AxisRange range_where(const Exprs& conditions, const Expr& axis);

// `value`, where these conditions are known to be true.
Expr assuming(const Exprs& conditions, Expr value);

}  // namespace tilewright
