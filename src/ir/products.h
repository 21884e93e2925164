// The products of atoms that are the terms of a polynomial.
#pragma once

#include <optional>

#include "ir/expr.h"

namespace tilewright {

Exprs factors_of(const Expr& product);

// What is left of a product without the factors of `divisor`, if it has them all.
std::optional<Expr> without_factors(const Expr& product, const Expr& divisor);

}  // namespace tilewright
