// A select evaluates only the branch that it takes, but vector code evaluates both. So each load becomes a read that is
// guarded by the conditions around it.
#pragma once

#include <functional>

#include "ir/expr.h"

namespace tilewright {

// `lanes_needed` gives a further guard for each load or checked index: which of its lanes exist.
Exprs with_guarded_reads(const Exprs& values, const std::function<Expr(const Expr&)>& lanes_needed);

}  // namespace tilewright
