#include "schedules/emit/padding.h"

#include <algorithm>
#include <ranges>

#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

bool is_zero_elsewhere(const Expr& factor) {
  return factor.op() == Op::kSelect && !reads_memory(factor[0]) && factor[2].as_real() == 0;
}

}  // namespace

bool can_skip_padding(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts || anatomy.producer || !context.arithmetic().is_float32()) return false;
  const Operand& image = anatomy.operands[0];
  return !image.windows.empty() && is_float(image.value.type()) && is_zero_elsewhere(image.value) &&
         !roles_of(anatomy.roots[0], context).columns.empty();
}

// As if the padding were even and kept the image's size.
double share_on_image(const Operand& operand, const Context& context) {
  double share = 1;
  for (const Window& window : operand.windows) {
    const std::int64_t side = context.typical_count({window.position}) * window.stride;
    const std::int64_t taps = context.typical_count({window.tap});
    std::int64_t on_image = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap)
      on_image += std::max<std::int64_t>(side - std::abs(tap - taps / 2) * window.dilation, 0);
    share *= static_cast<double>(on_image) / static_cast<double>(side * taps);
  }
  return share;
}

Nest with_taps_outermost(const Nest& nest, const Operand& operand) {
  Exprs axes = nest.reduced_axes();
  std::ranges::stable_partition(axes, [&](const Expr& axis) { return depends_on(operand.value[0], axis); });
  const Expr reduction = nest.reduction().value();
  return with_replaced(nest, reduction, sum(axes, reduction[0]));
}

Exprs padding_settled_at(const Exprs& reduced, std::size_t level, const Expr& term, const Expr& vector_axis) {
  if (term.op() != Op::kMul || !is_zero_elsewhere(term[0])) return {};
  Exprs conditions = conjuncts(term[0][0]);
  std::erase_if(conditions, [&](const Expr& condition) {
    const auto is_used = [&](const Expr& axis) { return depends_on(condition, axis); };
    return !is_used(reduced[level]) || is_used(vector_axis) ||
           std::ranges::any_of(reduced | std::views::drop(level + 1), is_used);
  });
  return conditions;
}

}  // namespace tilewright
