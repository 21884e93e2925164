// Walking and rebuilding expressions. Shared subexpressions are handled once.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ir/expr.h"

namespace tilewright {

// `like` with other operands, simplified again.
Expr with_operands(const Expr& like, Exprs operands);

// Replaces each outermost subexpression for which `replace` has an answer. Answers are not searched again.
Expr rewrite(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& replace);

Expr replace(const Expr& expr, const Expr& old, const Expr& replacement);

// Replaces each load, given its indices with their own loads replaced already.
Expr with_loads(const Expr& expr, const std::function<Expr(const Expr& load, const Exprs& indices)>& element);
// Likewise, for the loads of one tensor.
Expr with_loads(const Expr& expr, int tensor, const std::function<Expr(const Exprs& indices)>& element);

// Replaces sizes and axes by name, all at once.
using Bindings = std::map<std::string, Expr>;
Expr substitute(const Expr& expr, const Bindings& bindings);
Exprs substitute(const Exprs& exprs, const Bindings& bindings);

// The distinct subexpressions of one kind, outermost and leftmost first.
Exprs collect(const Expr& expr, Op kind);
Exprs collect(const Exprs& exprs, Op kind);

// Whether the value depends on a size or an axis. The extent of an axis is not part of its value.
bool depends_on(const Expr& expr, const Expr& symbol);

// The value of an integer expression that holds nothing but the given sizes.
using SizeValues = std::map<std::string, std::int64_t>;
std::int64_t evaluate_size(const Expr& size, const SizeValues& values);
std::vector<std::int64_t> evaluate_sizes(const Exprs& sizes, const SizeValues& values);

}  // namespace tilewright
