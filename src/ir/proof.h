// Proves inequalities that intervals cannot, such as i < n for an axis i of symbolic extent n.
#pragma once

#include "ir/expr.h"

namespace tilewright {

// False may also mean that no proof was found.
bool provably_non_negative(const Expr& expr);

}  // namespace tilewright
