// The rarer functions of floats, as vector arithmetic in float64. That is so much more precise that the result nearly
// always rounds as the C library's does, which models rely on where they take the floor of a logarithm or a power.
#pragma once

#include <optional>

#include "ir/expr.h"

namespace tilewright {

// For a call of type float32. Nothing for a function that has no formula here.
std::optional<Expr> in_wide_arithmetic(const Expr& call);

}  // namespace tilewright
