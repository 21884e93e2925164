#include "schedules/emit/split_reduction.h"

#include <algorithm>

namespace tilewright {

SplitReduction split_reduction(const Nest& nest, std::int64_t parts, const Context& context, Outline& outline) {
  // Along the innermost axis, parts start on whole vectors and whole turns of an unrolled loop.
  constexpr std::int64_t kInnermostGrain = 64;
  const Expr reduction = nest.reduction().value();
  Exprs reduced = nest.reduced_axes();
  const Expr whole = std::ranges::max(
      reduced, {}, [&](const Expr& axis) { return std::min(context.typical_count({axis}), 4 * parts); });
  const Expr& extent = extent_of(whole);
  const std::int64_t grain = whole == reduced.back() ? kInnermostGrain : 1;
  const Expr length = max(ceil_div(extent, parts * grain), 1) * grain;
  const Expr part = axis("part", ceil_div(extent, length));
  const Expr within = axis(whole->name, floor_mod(extent, length).is(0) ? length : min(length, extent - part * length));
  std::ranges::replace(reduced, whole, within);

  Exprs indices = nest.axes;
  std::ranges::stable_sort(indices, std::greater{},
                           [&](const Expr& axis) { return context.typical_stride(nest.destination()[0], axis); });
  indices.insert(indices.begin(), part);
  const Shape shape = extents_of(indices);
  const int buffer = outline.add_buffer({BufferRole::kTemporary, reduction.type(), product(shape)});
  const Expr result = load(reduction.type(), buffer, {flatten_index(indices, shape)});
  const Expr term = substitute(reduction[0], {{whole->name, part * length + within}});
  return {.part = part,
          .partial = {nest.axes, {{result, reduce(reduction->reducer(), reduced, term)}}},
          .total = with_replaced(nest, reduction, reduce(reduction->reducer(), {part}, result))};
}

}  // namespace tilewright
