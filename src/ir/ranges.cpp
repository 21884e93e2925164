#include "ir/ranges.h"

#include <optional>

#include "ir/algebra.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

// An integer that is negative exactly where the condition is false.
std::optional<Expr> margin_of(const Expr& condition) {
  const bool is_negated = condition.op() == Op::kNot;
  const Expr& comparison = is_negated ? condition[0] : condition;
  if ((comparison.op() != Op::kLt && comparison.op() != Op::kLe) || comparison[0].type() != DType::kInt64)
    return std::nullopt;
  const Expr margin = comparison[1] - comparison[0] - (comparison.op() == Op::kLt ? 1 : 0);
  return is_negated ? -1 - margin : margin;
}

}  // namespace

AxisRange range_where(const Exprs& conditions, const Expr& axis) {
  AxisRange range{0, extent_of(axis)};
  for (const Expr& condition : conditions) {
    const std::optional<Expr> margin = margin_of(condition);
    const Expr stride = margin ? stride_along(*margin, axis).value_or(0) : 0;
    if (stride.is(1)) {
      range.begin = max(range.begin, min(axis - *margin, extent_of(axis)));
    } else if (stride.is(-1)) {
      range.end = min(range.end, max(*margin + axis + 1, 0));
    } else {
      continue;
    }
    range.implied.push_back(condition);
  }
  return range;
}

Expr assuming(const Exprs& conditions, Expr value) {
  for (const Expr& condition : conditions)
    value = condition.op() == Op::kNot ? replace(value, condition[0], false) : replace(value, condition, true);
  return value;
}

}  // namespace tilewright
