#include "frontend/operators/tensors.h"

#include <algorithm>
#include <span>

namespace tilewright::frontend {
namespace {

// Whether `a` is min(b, constant), as in a slice of position embeddings. Then either is 1 only if the other is.
bool is_capped(const Expr& a, const Expr& b) {
  const auto caps = [&](const Expr& value, const Expr& cap) { return value == b && cap.as_integer() > 1; };
  return a.op() == Op::kMin && (caps(a[0], a[1]) || caps(a[1], a[0]));
}

// Whether two extents that broadcast must be equal.
bool cannot_stretch(const Expr& from, const Expr& to) {
  return from == to || never_one(from) || is_capped(from, to) || is_capped(to, from);
}

// Whether `whole` came from broadcasting `extent` with something.
bool already_covers(const Expr& whole, const Expr& extent) {
  Exprs parts{whole};
  for (std::size_t next = 0; next < parts.size(); ++next) {
    const Expr part = parts[next];
    if (part == extent || is_capped(extent, part)) return true;
    if (part.op() != Op::kSelect || part[0] != eq(part[2], 1)) continue;
    for (const Expr& side : {part[1], part[2]}) {
      if (!std::ranges::contains(parts, side)) parts.push_back(side);
    }
  }
  return false;
}

struct BroadcastExtent {
  Expr extent;
  Expr fits = true;
};

BroadcastExtent broadcast_extents(const Expr& a, const Expr& b) {
  if (a == b || b.is(1)) return {a};
  if (a.is(1)) return {b};
  if (cannot_stretch(a, b) && cannot_stretch(b, a)) return {simpler_of(a, b), eq(a, b)};
  const Expr fits = eq(a, b) || eq(a, 1) || eq(b, 1);
  // The extent of a slice of the last element is 1 whenever the whole's is.
  const auto follows = [](const Expr& part, const Expr& whole) { return replace(part, whole, 1).is(1); };
  if (never_one(a) || already_covers(a, b) || follows(b, a)) return {a, fits};
  if (never_one(b) || already_covers(b, a) || follows(a, b)) return {b, fits};
  return {select(eq(a, 1), b, a), fits};
}

Expr extent_from_back(const Shape& shape, std::size_t back) {
  return back <= shape.size() ? shape[shape.size() - back] : Expr(1);
}

// The shortest prefixes of two shapes that have equal products, as their lengths. None if that is unknown.
std::optional<std::pair<int, int>> smallest_group(const Shape& from, const Shape& to) {
  Expr from_count = 1;
  for (std::size_t i = 0; i < from.size(); ++i) {
    from_count = from_count * from[i];
    Expr to_count = 1;
    for (std::size_t j = 0; j < to.size(); ++j) {
      to_count = to_count * to[j];
      if (from_count == to_count) return std::pair<int, int>(i + 1, j + 1);
    }
  }
  return std::nullopt;
}

Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

// A reshape's index mapping. It delinearises each group of axes apart, so that untouched axes need no division.
Exprs regrouped(const Shape& from, const Shape& to, const Exprs& indices) {
  if (from.empty()) return {};
  auto split = smallest_group(from, to);
  const std::pair<int, int> whole(from.size(), to.size());
  if (!split) {
    split = smallest_group(reversed(from), reversed(to));
    if (split) split = {whole.first - split->first, whole.second - split->second};
  }
  if (!split || *split == whole || *split == std::pair(0, 0)) return unflatten_index(flatten_index(indices, to), from);
  const auto [i, j] = *split;
  return joined(regrouped(part(from, 0, i), part(to, 0, j), part(indices, 0, j)),
                regrouped(part(from, i), part(to, j), part(indices, j)));
}

struct Piece {
  Tensor tensor;
  Expr start;
};

// The two slices of a roll add up to min(shift, n) + max(n - shift, 0), which is n.
Expr with_slices_rejoined(const Expr& total) {
  for (const Expr& least : collect(total, Op::kMin)) {
    for (const std::size_t side : {0, 1}) {
      const Expr& whole = least[side];
      if (replace(total, least, whole - max(whole - least[1 - side], 0)) == whole) return whole;
    }
  }
  return total;
}

Expr element_of_pieces(std::span<const Piece> pieces, int axis, const Exprs& at) {
  if (pieces.size() == 1) return pieces[0].tensor(replaced(at, axis, at[axis] - pieces[0].start));
  constexpr std::size_t kLongestChain = 16;
  const std::size_t cut = pieces.size() <= kLongestChain ? 1 : pieces.size() / 2;
  return select(at[axis] < pieces[cut].start, element_of_pieces(pieces.first(cut), axis, at),
                element_of_pieces(pieces.subspan(cut), axis, at));
}

}  // namespace

Tensor converted(GraphBuilder& builder, const Tensor& x, DType type) {
  return x.type == type ? x : builder.compute(x.shape, [&](const Exprs& i) { return cast(type, x(i)); });
}

Expr zero_of(const Node& node, DType type) {
  return type == DType::kString ? node.builder().constant(Array(type, {}))({}) : Expr::integer(type, 0);
}

void require_shape(const Node& node, const Tensor& x, const Shape& shape, std::string_view what) {
  Expr fits = x.shape.size() == shape.size();
  for (std::size_t axis = 0; axis < shape.size() && !fits.is(0); ++axis) fits = fits && eq(x.shape[axis], shape[axis]);
  if (!fits.is(1)) node.require(fits, what, " is ", x, ", but its shape must be ", bracketed(shape));
}

std::optional<Shape> broadcast_shapes(const Node& node, const Shape& a, const Shape& b) {
  Shape shape;
  Expr fits = true;
  for (std::size_t back = std::max(a.size(), b.size()); back > 0; --back) {
    const BroadcastExtent both = broadcast_extents(extent_from_back(a, back), extent_from_back(b, back));
    shape.push_back(both.extent);
    fits = fits && both.fits;
  }
  if (fits.is(0)) return std::nullopt;
  if (!fits.is(1)) node.require(fits, "the shapes ", bracketed(a), " and ", bracketed(b), " do not broadcast");
  return shape;
}

Shape broadcast_shape(const Node& node, const Tensors& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    const std::optional<Shape> both = broadcast_shapes(node, shape, tensor.shape);
    if (!both) node.fail("the shapes of ", join(tensors, " and "), " do not broadcast");
    shape = *both;
  }
  return shape;
}

void require_broadcasts_to(const Node& node, const Tensor& x, const Shape& shape) {
  Expr fits = x.shape.size() <= shape.size();
  for (std::size_t back = 1; back <= x.shape.size(); ++back) {
    const Expr from = extent_from_back(x.shape, back);
    const Expr to = extent_from_back(shape, back);
    fits = fits && (eq(from, to) || eq(from, 1));
  }
  if (!fits.is(1)) node.require(fits, x, " does not broadcast to ", bracketed(shape));
}

Exprs broadcast_indices(const Shape& from, const Shape& to, const Exprs& indices) {
  Exprs at;
  for (std::size_t axis = to.size() - from.size(); const Expr& extent : from) {
    if (extent.is(1)) {
      at.emplace_back(0);
    } else {
      at.push_back(cannot_stretch(extent, to[axis]) ? indices[axis] : min(indices[axis], extent - 1));
    }
    ++axis;
  }
  return at;
}

Tensor mapped(const Node& node, const Tensor& x, const std::function<Expr(const Expr&)>& formula) {
  return node.compute(x.shape, [&](const Exprs& i) { return formula(x(i)); });
}

Tensor mapped(const Node& node, const Tensors& operands, const std::function<Expr(const Exprs&)>& formula) {
  const Shape shape = broadcast_shape(node, operands);
  return node.compute(shape, [&](const Exprs& i) {
    Exprs elements;
    for (const Tensor& operand : operands) elements.push_back(broadcast_at(operand, shape, i));
    return formula(elements);
  });
}

Tensor combined(const Node& node, Op op, const Tensor& a, const Tensor& b) {
  return mapped(node, Tensors{a, b}, [&](const Exprs& x) { return binary(op, x[0], x[1]); });
}

Tensor reshaped(const Node& node, const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  const auto without_units = [](const Exprs& items, const Shape& extents) {
    Exprs kept;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (!extents[axis].is(1)) kept.push_back(items[axis]);
    }
    return kept;
  };
  return node.compute(shape, [&](const Exprs& i) {
    const Exprs packed =
        regrouped(without_units(x.shape, x.shape), without_units(shape, shape), without_units(i, shape));
    Exprs at;
    for (auto next = packed.begin(); const Expr& extent : x.shape) at.push_back(extent.is(1) ? Expr(0) : *next++);
    return x(at);
  });
}

Tensor transposed(const Node& node, const Tensor& x, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int axis : order) shape.push_back(x.extent(axis));
  return node.compute(shape, [&](const Exprs& i) {
    Exprs at(i.size());
    for (std::size_t position = 0; position < i.size(); ++position) at[order[position]] = i[position];
    return x(at);
  });
}

Tensor sliced(const Node& node, const Tensor& x, int axis, const Expr& start, const Expr& length) {
  if (length == x.extent(axis)) return x;
  return node.compute(replaced(x.shape, axis, length),
                      [&](const Exprs& i) { return x(replaced(i, axis, i[axis] + start)); });
}

Tensor concatenated(const Node& node, const Tensors& parts, int axis) {
  std::vector<Piece> pieces;
  Expr total = 0;
  for (const Tensor& tensor : parts) {
    if (tensor.rank() != parts[0].rank()) node.fail("cannot join ", parts[0], " and ", tensor, ", whose ranks differ");
    if (tensor.extent(axis).is(0)) continue;
    pieces.push_back({tensor, total});
    total = total + tensor.extent(axis);
  }
  if (pieces.size() <= 1) return pieces.empty() ? parts[0] : pieces[0].tensor;
  Shape shape = replaced(pieces[0].tensor.shape, axis, with_slices_rejoined(total));
  for (const Piece& piece : pieces) {
    for (int other = 0; other < piece.tensor.rank(); ++other) {
      if (other == axis) continue;
      shape[other] = same_extent(node, shape[other], piece.tensor.extent(other), "cannot join ", pieces[0].tensor,
                                 " and ", piece.tensor, " along axis ", axis);
    }
  }
  return node.compute(shape, [&](const Exprs& i) { return element_of_pieces(pieces, axis, i); });
}

Tensor reduced(const Node& node, const Shape& shape, const AxisFlags& flags, int result_rank,
               const Reduction& element) {
  Shape kept_shape;
  Shape reduced_shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    kept_shape.push_back(node.builder().as_size(select(flags[axis], 1, shape[axis])));
    reduced_shape.push_back(node.builder().as_size(select(flags[axis], shape[axis], 1)));
  }
  const auto at_kept = [&](const Exprs& kept) {
    ReductionSite site{.axes = reduction_axes(reduced_shape), .kept = kept, .count = product(reduced_shape)};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) site.at.push_back(kept[axis] + site.axes[axis]);
    return element(site);
  };
  if (result_rank == std::ssize(shape)) return node.compute(kept_shape, at_kept);

  const Shape result_shape = without_axes(node, shape, flags, result_rank);
  if (!std::ranges::all_of(flags, [](const Expr& flag) { return flag.op() == Op::kConstant; })) {
    return reshaped(node, node.compute(kept_shape, at_kept), result_shape);
  }
  return node.compute(result_shape, [&](const Exprs& i) {
    Exprs kept;
    for (auto next = i.begin(); const Expr& flag : flags) kept.push_back(flag.is(1) ? Expr(0) : *next++);
    return at_kept(kept);
  });
}

Tensor reduced(const Node& node, Reducer reducer, const Tensor& x, const AxisFlags& flags) {
  return reduced(node, x.shape, flags, x.rank(),
                 [&](const ReductionSite& site) { return reduce(reducer, site.axes, x(site.at)); });
}

Tensor mean_of(const Node& node, const Tensor& x, const AxisFlags& flags) {
  return reduced(node, x.shape, flags, x.rank(),
                 [&](const ReductionSite& site) { return sum(site.axes, x(site.at)) / cast(x.type, site.count); });
}

Tensor softmax(const Node& node, const Tensor& x, const AxisFlags& flags) {
  const Tensor peak = reduced(node, Reducer::kMax, x, flags);
  const Tensor powers = mapped(node, Tensors{x, peak}, [](const Exprs& v) { return exp(v[0] - v[1]); });
  const Tensor scale = reduced(node, x.shape, flags, x.rank(),
                               [&](const ReductionSite& site) { return 1 / sum(site.axes, powers(site.at)); });
  return combined(node, Op::kMul, powers, scale);
}

Tensor matmul(const Node& node, const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) node.fail("cannot multiply ", a, " by ", b, ": a scalar is no matrix");
  // A vector has no M axis as the left operand, and no N axis as the right.
  const int a_batch = std::max(a.rank() - 2, 0);
  const int b_batch = std::max(b.rank() - 2, 0);
  const Shape rows = part(a.shape, a_batch, a.rank() - 1);
  const Shape columns = part(b.shape, b_batch + 1);
  const Expr k = axis("r0", same_extent(node, a.shape.back(), b.extent(b_batch), "cannot multiply ", a, " by ", b,
                                        ": the inner extents ", a.shape.back(), " and ", b.extent(b_batch), " differ"));
  const std::optional<Shape> batch = broadcast_shapes(node, part(a.shape, 0, a_batch), part(b.shape, 0, b_batch));
  if (!batch) node.fail("cannot multiply ", a, " by ", b, ": their batch axes do not broadcast");

  const int row = static_cast<int>(batch->size());
  const int column = row + static_cast<int>(rows.size());
  return node.compute(joined(joined(*batch, rows), columns), [&](const Exprs& i) {
    const Exprs in_a = joined(broadcast_indices(part(a.shape, 0, a_batch), *batch, i), part(i, row, column));
    const Exprs in_b = joined(broadcast_indices(part(b.shape, 0, b_batch), *batch, i), {k});
    return sum({k}, a(joined(in_a, {k})) * b(joined(in_b, part(i, column))));
  });
}

}  // namespace tilewright::frontend
