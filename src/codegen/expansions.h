// Operators that have no instruction, written in those that do. All keep NaN and the infinities.
#pragma once

#include <optional>

#include "ir/expr.h"
#include "target/instructions.h"

namespace tilewright {

// What to compute in place of this node, unless the code generator can emit it as it is.
std::optional<Expr> expansion_of(const Expr& expr, const InstructionSet& instructions);

}  // namespace tilewright
