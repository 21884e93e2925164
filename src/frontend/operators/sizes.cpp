#include "frontend/operators/sizes.h"

#include <algorithm>

#include "ir/algebra.h"

namespace tilewright::frontend {
namespace {

// Stops counting at `most`, since shared subexpressions can make the tree huge.
int count_nodes(const Expr& expr, int most) {
  int count = expr.op() == Op::kConstant ? 0 : 1;
  for (const Expr& operand : expr->operands) {
    if (count < most) count += count_nodes(operand, most - count);
  }
  return count;
}

std::string length_name(const Node& node, const Tensor& list) {
  return concat("the length of '", node.builder().graph()[list.id].name, "'");
}

}  // namespace

std::int64_t late_count(const Node& node, const Expr& count, std::string_view what, std::int64_t most) {
  if (const auto known = count.as_integer()) return *known;
  CaseSplit split;
  for (std::int64_t value = 0; value <= most; ++value)
    split.cases.push_back({eq(count, value), concat(what, " is ", value)});
  split.cases.push_back({most < count, concat(what, " is above ", most)});
  const auto chosen = static_cast<std::int64_t>(node.choose(split));
  if (chosen <= most) return chosen;
  node.fail_with_fix(concat("only values up to ", most, " are compiled"),
                     say("fix that length with ", Term::kInputShapes, " or ", Term::kDims));
}

Exprs elements_of(const Node& node, const Tensor& tensor, std::optional<std::int64_t> expected) {
  const Expr length = product(tensor.shape);
  const bool is_implied = expected && !length.as_integer();
  if (is_implied) node.require(eq(length, *expected), "it needs a list of ", *expected, ", but is given ", tensor);
  const std::int64_t count = is_implied ? *expected : late_count(node, length, length_name(node, tensor));
  if (count > kLongestList) node.fail("it reads a list of ", count, " numbers, and the limit is ", kLongestList);
  Exprs values;
  for (std::int64_t i = 0; i < count; ++i)
    values.push_back(node.builder().resolve(tensor(unflatten_index(i, tensor.shape))));
  return values;
}

Exprs integers_of(const Node& node, const Tensor& tensor, std::optional<std::int64_t> expected) {
  Exprs values = elements_of(node, tensor, expected);
  for (Expr& value : values) value = cast(DType::kInt64, value);
  return values;
}

Exprs integers_of(const Node& node, std::string_view attribute, int input, std::optional<std::int64_t> expected) {
  if (node.has_input(input)) return integers_of(node, node.input(input), expected);
  const Dims values = node.integers(attribute);
  return {values.begin(), values.end()};
}

Expr only_element(const Node& node, const Tensor& tensor) {
  node.require(eq(product(tensor.shape), 1), "it needs a single value, but is given ", tensor);
  return tensor(Exprs(tensor.shape.size(), 0));
}

Expr scalar_of(const Node& node, const Tensor& tensor) { return node.builder().resolve(only_element(node, tensor)); }

bool is_size(const Expr& value) {
  return !reads_memory(value) && !value->contains(Op::kCast) && !value->contains(Op::kChecked);
}

bool never_one(const Expr& extent) {
  if (eq(extent, 1).is(0)) return true;
  return std::ranges::any_of(extent->coefficients, [&](std::int64_t factor) {
    return floor_mod(extent, std::abs(factor)).is(0) && std::abs(factor) > 1;
  });
}

Expr size_of(const Node& node, const Expr& value) {
  Expr size = node.builder().as_size(value);
  node.require(0 <= size, "it would make an extent of ", size, ", which must not be negative");
  return size;
}

Expr signed_size_of(const Node& node, const Expr& value) {
  if (is_size(value)) return value;
  return node.builder().as_size(max(value, 0)) - node.builder().as_size(max(-value, 0));
}

Shape shape_of(const Node& node, const Exprs& values) {
  Shape shape;
  for (const Expr& value : values) shape.push_back(size_of(node, value));
  return shape;
}

Expr from_front(const Expr& index, const Expr& extent) { return select(index < 0, index + extent, index); }

AxisFlags listed_axes(const Node& node, const Exprs& axes, int rank) {
  if (axes.empty()) return axis_range(0, 0, rank);
  return spread_over_axes(node, axes, Exprs(axes.size(), true), Exprs(rank, false));
}

AxisFlags axis_range(int first, int end, int rank) {
  AxisFlags flags;
  for (int axis = 0; axis < rank; ++axis) flags.emplace_back(first <= axis && axis < end);
  return flags;
}

Exprs spread_over_axes(const Node& node, const Exprs& axes, const Exprs& values, Exprs defaults) {
  const auto rank = std::ssize(defaults);
  if (!axes.empty() && axes.size() != values.size())
    node.fail("it has ", values.size(), " values for ", axes.size(), " axes");
  for (std::size_t item = 0; item < values.size(); ++item) {
    const Expr axis = axes.empty() ? Expr(item) : axes[item];
    node.require(-rank <= axis && axis < rank, is_size(axis) ? concat("axis ", axis) : "an axis",
                 " is out of range for rank ", rank);
    for (std::int64_t position = 0; position < rank; ++position) {
      defaults[position] = select(eq(from_front(axis, rank), position), values[item], defaults[position]);
    }
  }
  return defaults;
}

Shape without_axes(const Node& node, const Shape& shape, const AxisFlags& flags, int rank) {
  if (rank < 0) node.fail("it lists more axes than the ", shape.size(), " that there are");
  Shape kept(rank, 1);
  Expr kept_before = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (int position = 0; position < rank; ++position) {
      kept[position] = select(!flags[axis] && eq(kept_before, position), shape[axis], kept[position]);
    }
    kept_before = kept_before + select(flags[axis], 0, 1);
  }
  node.require(eq(kept_before, rank), "it lists an axis twice");
  for (Expr& extent : kept) extent = node.builder().as_size(extent);
  return kept;
}

Expr simpler_of(const Expr& a, const Expr& b) {
  constexpr int kComplicated = 64;
  return count_nodes(b, kComplicated) < count_nodes(a, kComplicated) ? b : a;
}

Exprs part(const Exprs& all, int first, int end) { return {all.begin() + first, all.begin() + end}; }

Exprs joined(Exprs front, const Exprs& back) {
  front.append_range(back);
  return front;
}

Exprs replaced(Exprs all, int position, const Expr& value) {
  all[position] = value;
  return all;
}

Exprs reduction_axes(const Shape& extents) {
  Exprs axes;
  for (const Expr& extent : extents)
    axes.push_back(extent.is(1) ? Expr(0) : axis("r" + std::to_string(axes.size()), extent));
  return axes;
}

Expr inside_margins(const Expr& index, const Expr& extent, const Expr& before, const Expr& after) {
  return ((before <= 0).is(1) ? Expr(true) : 0 <= index) && ((after <= 0).is(1) ? Expr(true) : index < extent);
}

std::string bracketed(const Exprs& values) {
  Names items;
  for (const Expr& value : values) items.push_back(is_size(value) ? concat(value) : "?");
  return concat("[", join(items, ","), "]");
}

}  // namespace tilewright::frontend
