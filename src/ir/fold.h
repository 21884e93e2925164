// Operators on constants, with the meaning that they have in kernels.
#pragma once

#include "ir/expr.h"

namespace tilewright {

Expr fold_cast(DType type, const Expr& value);
Expr fold_bitcast(DType type, const Expr& value);
Expr fold_unary(Op op, const Expr& value);
Expr fold_binary(Op op, const Expr& a, const Expr& b);

}  // namespace tilewright
