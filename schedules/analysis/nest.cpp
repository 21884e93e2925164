#include "schedules/analysis/nest.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Each piece adds code to compile, so beyond this many a nest keeps its selects.
constexpr std::size_t kMostPieces = 12;
constexpr std::size_t kMostCopies = 256;  // A piece that only moves data is very little code.

Exprs spliced(const Exprs& axes, const Exprs& old, const Exprs& replacements) {
  Exprs result;
  for (const Expr& axis : axes) {
    if (axis == old.back()) std::ranges::copy(replacements, std::back_inserter(result));
    if (!std::ranges::contains(old, axis)) result.push_back(axis);
  }
  std::erase_if(result, [](const Expr& axis) { return axis.op() != Op::kAxis; });
  return result;
}

Expr axis_or_zero(std::string name, const Expr& extent) {
  return extent.is(1) ? Expr(0) : axis(std::move(name), extent);
}

// Replaces some neighbouring axes, of the nest or of its reduction, by others.
Nest with_axes_replaced(const Nest& nest, const Exprs& old, const Exprs& replacements, const Bindings& bindings) {
  if (std::ranges::contains(nest.axes, old.front()))
    return substitute(nest, bindings, spliced(nest.axes, old, replacements));
  const Expr reduction = nest.reduction().value();
  const Exprs axes = spliced(reduction_axes(reduction), old, replacements);
  return with_replaced(nest, reduction, reduce(reduction->reducer(), axes, substitute(reduction[0], bindings)));
}

std::optional<Nest> split_once(const Nest& nest) {
  const Exprs reduced = nest.reduced_axes();
  for (const Op kind : {Op::kFloorDiv, Op::kFloorMod}) {
    for (const Expr& division : collect(nest.expressions(), kind)) {
      const Expr& whole = division[0];
      const Expr& divisor = division[1];
      if (!std::ranges::contains(nest.axes, whole) && !std::ranges::contains(reduced, whole)) continue;
      if (divisor->contains(Op::kAxis) || reads_memory(divisor) || divisor->bounds.min < 0) continue;
      if (!floor_mod(extent_of(whole), divisor).is(0)) continue;
      const Expr outer = axis_or_zero(whole->name + "a", floor_div(extent_of(whole), divisor));
      const Expr inner = axis(whole->name + "b", divisor);
      if (outer.is(0)) continue;
      return with_axes_replaced(nest, {whole}, {outer, inner}, {{whole->name, outer * divisor + inner}});
    }
  }
  return std::nullopt;
}

// Two axes merge if the nest sees them only as outer * extent + inner, which is checked by undoing the merge.
std::optional<Nest> merged(const Nest& nest, const Expr& outer, const Expr& inner, const Expr& guide) {
  const std::optional<Expr> stride = stride_along(guide, inner);
  if (!stride || stride_along(guide, outer) != *stride * extent_of(inner)) return std::nullopt;
  const Expr both = axis(outer->name + inner->name, extent_of(outer) * extent_of(inner));
  const Bindings merge{{outer->name, 0}, {inner->name, both}};
  const Exprs before =
      std::ranges::contains(nest.axes, outer) ? nest.expressions() : Exprs{nest.reduction().value()[0]};
  if (substitute(substitute(before, merge), {{both->name, outer * extent_of(inner) + inner}}) != before)
    return std::nullopt;
  return with_axes_replaced(nest, {outer, inner}, {both}, merge);
}

template <typename AxesOf, typename GuideOf>
void merge_neighbours(Nest& nest, const AxesOf& axes_of, const GuideOf& guide_of) {
  for (std::size_t inner = 1; inner < axes_of(nest).size();) {
    const Exprs axes = axes_of(nest);
    if (std::optional<Nest> shorter = merged(nest, axes[inner - 1], axes[inner], guide_of(nest))) {
      nest = *std::move(shorter);
    } else {
      ++inner;
    }
  }
}

Exprs in_memory_order(Exprs axes, const Expr& offset, const Context& context) {
  std::ranges::stable_sort(axes, std::greater{},
                           [&](const Expr& axis) { return context.typical_stride(offset, axis); });
  return axes;
}

// Constants are packed in whatever order the loops want, so a reduction follows its first other operand.
Expr reduction_guide(const Nest& nest, const Context& context) {
  for (const Expr& load : collect(nest.reduction().value(), Op::kLoad)) {
    if (load->operands.size() == 1 && !context.is_constant(load)) return load[0];
  }
  return 0;
}

std::optional<std::int64_t> boundary(const Expr& comparison, const Expr& axis) {
  if (comparison[0].type() != DType::kInt64 || comparison->is_data) return std::nullopt;
  // The comparison, or its opposite, as margin - step * axis > 0 with a positive step.
  Expr margin = comparison[1] - comparison[0] + (comparison.op() == Op::kLe ? 1 : 0);
  const std::int64_t stride = stride_along(margin, axis).value_or(0).as_integer().value_or(0);
  if (stride == 0) return std::nullopt;
  margin = margin - axis * stride;
  const Interval rest = (stride < 0 ? margin : 1 - margin)->bounds;
  const std::int64_t step = std::abs(stride);
  const bool is_sharp = __int128{rest.max} - rest.min < step && ceil_div(rest.min, step) == ceil_div(rest.max, step);
  return is_sharp ? std::optional(ceil_div(rest.min, step)) : std::nullopt;
}

void partition_into(const Nest& nest, std::size_t depth, std::size_t budget, const Context& context,
                    std::vector<Nest>& pieces) {
  for (const Expr& whole : nest.axes | std::views::take(depth)) {
    const std::vector<std::int64_t> cuts = boundaries(nest.value(), whole);
    if (cuts.size() <= 2 || cuts.size() - 1 > budget) continue;
    for (const auto [begin, end] : cuts | std::views::pairwise) {
      const Expr part = axis_or_zero(whole->name, end - begin);
      const Nest piece = with_axes_replaced(nest, {whole}, {part}, {{whole->name, part + begin}});
      partition_into(piece, depth, budget / (cuts.size() - 1), context, pieces);
    }
    return;
  }
  pieces.push_back(canonical(nest, context));
}

bool copies_row_to_every_other_element(const Nest& nest) {
  if (nest.writes.size() != 1 || nest.axes.empty() || nest.value().op() != Op::kLoad || nest.value()->operands.empty())
    return false;
  return stride_along(nest.value()->operands.back(), nest.axes.back()) == 1 &&
         stride_along(nest.destination()[0], nest.axes.back()) == 2;
}

bool alternate(const Nest& even, const Nest& odd) {
  return copies_row_to_every_other_element(even) && copies_row_to_every_other_element(odd) && even.axes == odd.axes &&
         odd.destination()[0] == even.destination()[0] + 1;
}

}  // namespace

std::vector<Nest> with_pairs_joined(std::vector<Nest> pieces) {
  std::vector<Nest> joined;
  for (Nest& piece : pieces) {
    if (!joined.empty() && alternate(joined.back(), piece)) {
      joined.back().writes.append_range(piece.writes);
    } else {
      joined.push_back(std::move(piece));
    }
  }
  return joined;
}

std::optional<Expr> Nest::reduction() const { return reduction_in(value()); }

Exprs Nest::reduced_axes() const { return reduction().transform(reduction_axes).value_or(Exprs{}); }

Exprs Nest::expressions() const {
  Exprs all;
  for (const Write& write : writes) all.insert(all.end(), {write.destination, write.value, write.guard});
  return all;
}

Exprs Nest::loads() const {
  Exprs values;
  for (const Write& write : writes) values.push_back(write.value);
  return collect(values, Op::kLoad);
}

bool has_fixed_extents(const Exprs& axes) { return product(extents_of(axes)).op() == Op::kConstant; }

void bind_digits(const Exprs& axes, const Expr& position, Bindings& bindings) {
  const Exprs digits = unflatten_index(position, extents_of(axes));
  for (const auto& [axis, digit] : std::views::zip(axes, digits)) bindings.insert_or_assign(axis->name, digit);
}

Nest substitute(const Nest& nest, const Bindings& bindings, Exprs axes) {
  const Exprs all = substitute(nest.expressions(), bindings);
  Nest result{.axes = std::move(axes)};
  for (std::size_t i = 0; i < all.size(); i += 3) result.writes.push_back({all[i], all[i + 1], all[i + 2]});
  return result;
}

Nest with_replaced(const Nest& nest, const Expr& old, const Expr& replacement) {
  Nest result = nest;
  for (Write& write : result.writes) write.value = replace(write.value, old, replacement);
  return result;
}

Nest canonical(Nest nest, const Context& context) {
  while (std::optional<Nest> split = split_once(nest)) nest = *std::move(split);
  nest.axes = in_memory_order(nest.axes, nest.destination()[0], context);
  merge_neighbours(nest, [](const Nest& n) { return n.axes; }, [](const Nest& n) { return n.destination()[0]; });
  if (const std::optional<Expr> reduction = nest.reduction()) {
    const auto guide_of = [&](const Nest& n) { return reduction_guide(n, context); };
    const Exprs axes = in_memory_order(reduction_axes(*reduction), guide_of(nest), context);
    nest = with_replaced(nest, *reduction, reduce((*reduction)->reducer(), axes, (*reduction)[0]));
    merge_neighbours(nest, [](const Nest& n) { return n.reduced_axes(); }, guide_of);
  }
  return nest;
}

std::vector<std::int64_t> boundaries(const Expr& value, const Expr& axis) {
  const auto extent = extent_of(axis).as_integer();
  if (!extent) return {};
  std::set<std::int64_t> cuts{0, *extent};
  for (const Op kind : {Op::kLt, Op::kLe}) {
    for (const Expr& comparison : collect(value, kind)) {
      cuts.insert(std::clamp<std::int64_t>(boundary(comparison, axis).value_or(0), 0, *extent));
    }
  }
  return {cuts.begin(), cuts.end()};
}

std::vector<Nest> partition(const Nest& nest, std::size_t depth, const Context& context) {
  std::vector<Nest> pieces;
  const bool concatenates =
      !nest.reduction() && arithmetic_cost(nest.value()) == 0 && nest.loads().size() > kMostPieces;
  partition_into(nest, nest.writes.size() == 1 ? depth : 0, concatenates ? kMostCopies : kMostPieces, context, pieces);
  return pieces;
}

}  // namespace tilewright
