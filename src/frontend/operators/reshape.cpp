// Operators that make tensors from shapes, shapes from tensors, or the same elements in another shape.
#include <algorithm>
#include <numeric>

#include "frontend/operators/storage_types.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Array constant_value(const Node& node) {
  const auto list = [](DType type, const auto& values) { return Array::of(type, {std::ssize(values)}, values); };
  if (node.has_attribute("value_int")) return list(DType::kInt64, Dims{node.integer("value_int")}).reshaped({});
  if (node.has_attribute("value_ints")) return list(DType::kInt64, node.integers("value_ints"));
  if (node.has_attribute("value_float"))
    return list(DType::kFloat32, std::vector{node.real("value_float")}).reshaped({});
  if (node.has_attribute("value_floats")) return list(DType::kFloat32, node.reals("value_floats"));
  if (node.has_attribute("value_string")) return list(DType::kString, Names{node.text("value_string")}).reshaped({});
  if (node.has_attribute("value_strings")) return list(DType::kString, node.texts("value_strings"));
  return node.array(node.has_attribute("sparse_value") ? "sparse_value" : "value");
}

Tensor lower_constant_of_shape(const Node& node) {
  const Expr value =
      node.has_attribute("value") ? scalar_of(node, node.builder().constant(node.array("value"))) : Expr(0.0F);
  return node.compute(shape_of(node, integers_of(node, node.input(0))), [&](const Exprs&) { return Expr(value); });
}

Tensor lower_range(const Node& node) {
  node.ignore("stash_type");
  const auto scalar = [&](int input) {
    const Expr value = scalar_of(node, node.input(input));
    return is_float(value.type()) ? value : cast(DType::kInt64, value);
  };
  const Expr start = scalar(0);
  const Expr limit = scalar(1);
  const Expr delta = scalar(2);
  node.require(ne(delta, 0), "its step must not be zero");
  // In float32, rounding the span can add an element.
  const auto wide = [](const Expr& value) { return cast(DType::kFloat64, value); };
  const Expr steps = is_float(start.type())
                         ? cast(DType::kInt64, unary(Op::kCeil, (wide(limit) - wide(start)) / wide(delta)))
                         : ceil_div(select(delta > 0, limit - start, start - limit), abs(delta));
  return node.compute({size_of(node, max(steps, 0))}, [&](const Exprs& i) {
    return cast(node.input(0).type, start + cast(start.type(), i[0]) * delta);
  });
}

Tensor lower_eye_like(const Node& node) {
  const Tensor& like = node.input_of_rank(0, 2);
  const DType type = node.element_type("dtype", like.type);
  if (type == DType::kString) node.fail("the attribute 'dtype' must be a numeric type");
  return node.compute(
      like.shape, [&](const Exprs& i) { return as_stored(select(eq(i[1] - i[0], node.integer("k", 0)), 1, 0), type); });
}

Tensor lower_shape(const Node& node) {
  const Tensor& x = node.input(0);
  const auto position = [&](std::int64_t axis) {
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int first = position(node.integer("start", 0));
  const int end = std::max(first, position(node.integer("end", x.rank())));
  return node.builder().from_elements(DType::kInt64, {end - first}, part(x.shape, first, end));
}

// The product of `dividends` over that of `divisors`, with their common factors cancelled.
Expr quotient_of(Exprs dividends, const Exprs& divisors) {
  Expr rest = 1;
  for (const Expr& divisor : divisors) {
    if (const auto same = std::ranges::find(dividends, divisor); same != dividends.end() && !divisor.is(0)) {
      dividends.erase(same);
    } else {
      rest = rest * divisor;
    }
  }
  return floor_div(product(dividends), rest);
}

// A symbolic value is assumed to be a real extent, and not one of Reshape's special values 0 and -1.
bool is_plain_extent(const Expr& value) {
  return is_size(value) && value.op() != Op::kConstant && (value->bounds.min >= 0 || !value->contains(Op::kSelect));
}

// A symbolic extent that is 0 at run time still means "copy the input's extent". Modelling that would hide from later
// operators which extents are equal, so the run ends with an error instead, if copying would give a different valid
// shape. `shape` has 1 for an extent that is to be inferred.
void refuse_computed_zeros(const Node& node, const Tensor& x, Shape shape, const Expr& infers) {
  Expr differs = false;
  for (std::size_t axis = 0; axis < std::min(shape.size(), x.shape.size()); ++axis) {
    if (shape[axis] == x.shape[axis] || !is_plain_extent(shape[axis])) continue;
    const Expr is_zero = eq(shape[axis], 0);
    differs = differs || (is_zero && 0 < x.shape[axis]);
    shape[axis] = select(is_zero, x.shape[axis], shape[axis]);
  }
  if (differs.is(0)) return;
  const Expr count = product(shape);
  const Expr total = product(x.shape);
  const Expr is_valid = (infers && 0 < count && eq(floor_mod(total, count), 0)) || (!infers && eq(count, total));
  node.require(!(differs && is_valid),
               "an extent of its shape comes to 0, which stands for the input's extent, and that was not compiled; "
               "fix the sizes with ",
               Term::kInputShapes, ", or set allowzero=1 if it is meant to be 0");
}

Tensor lower_reshape(const Node& node) {
  const Tensor& x = node.input(0);
  const Exprs asked = integers_of(node, node.input(1));
  const bool zero_copies = !node.flag("allowzero");
  Shape shape;
  Exprs is_inferred;
  Expr inferred_count = 0;
  for (const Expr& value : asked) {
    const bool is_coded = !is_plain_extent(value);
    const bool may_copy = is_coded && zero_copies && shape.size() < x.shape.size();
    is_inferred.push_back(is_coded ? eq(value, -1) : Expr(false));
    inferred_count = inferred_count + select(is_inferred.back(), 1, 0);
    const Expr given = select(is_inferred.back(), 1, value);
    shape.push_back(may_copy ? select(eq(value, 0), x.shape[shape.size()], given) : given);
  }
  node.require(inferred_count <= 1, "its shape may hold -1 only once");
  if (zero_copies) refuse_computed_zeros(node, x, shape, eq(inferred_count, 1));
  const Expr rest = inferred_count.is(0) ? Expr(1) : quotient_of(x.shape, shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr extent = select(is_inferred[axis], rest, shape[axis]);
    shape[axis] = std::ranges::contains(x.shape, extent) ? extent : size_of(node, extent);
  }
  if (const Expr fits = eq(product(shape), product(x.shape)); !fits.is(1)) {
    node.require(fits, "cannot reshape ", x, " to ", bracketed(asked));
  }
  return reshaped(node, x, shape);
}

Tensor lower_flatten(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", x.rank(), 1);
  return reshaped(node, x, {product(part(x.shape, 0, axis)), product(part(x.shape, axis))});
}

Tensor lower_squeeze(const Node& node) {
  const Tensor& x = node.input(0);
  Exprs axes = integers_of(node, "axes", 1);
  if (axes.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Expr& extent = x.extent(axis);
      if (never_one(extent)) continue;
      const std::string subject = concat("axis ", axis, " of its input ", x);
      const CaseSplit split{{{ne(extent, 1), subject + " is not 1"}, {eq(extent, 1), subject + " is 1"}}, extent};
      if (node.choose(split) == 1) axes.emplace_back(axis);
    }
  }
  const AxisFlags flags = listed_axes(node, axes, x.rank());
  Expr are_units = true;
  for (int axis = 0; axis < x.rank(); ++axis) are_units = are_units && (!flags[axis] || eq(x.extent(axis), 1));
  if (!are_units.is(1))
    node.require(are_units, "cannot squeeze the axes ", bracketed(axes), " of ", x, ": their extents must be 1");
  return reshaped(node, x, without_axes(node, x.shape, flags, x.rank() - static_cast<int>(axes.size())));
}

Tensor lower_unsqueeze(const Node& node) {
  const Tensor& x = node.input(0);
  const Exprs axes = integers_of(node, "axes", 1);
  Shape shape;
  Expr old_axis = 0;
  for (const Expr& is_new : listed_axes(node, axes, x.rank() + static_cast<int>(axes.size()))) {
    Expr extent = 1;
    for (int axis = 0; axis < x.rank(); ++axis) extent = select(!is_new && eq(old_axis, axis), x.extent(axis), extent);
    shape.push_back(node.builder().as_size(extent));
    old_axis = old_axis + select(is_new, 0, 1);
  }
  node.require(eq(old_axis, x.rank()), "it lists an axis twice");
  return reshaped(node, x, shape);
}

Tensor lower_transpose(const Node& node) {
  const Tensor& x = node.input(0);
  std::vector<int> reversal(x.shape.size());
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  if (!node.has_attribute("perm")) return transposed(node, x, reversal);
  std::vector<int> order;
  for (const std::int64_t axis : node.integers("perm")) order.push_back(normalised_axis(node, axis, x.rank()));
  if (!std::ranges::is_permutation(order, reversal))
    node.fail("[", join(order, ","), "] is no order of the axes of ", x);
  return transposed(node, x, order);
}

Tensor lower_expand(const Node& node) {
  const Tensor& x = node.input(0);
  const Shape asked = shape_of(node, integers_of(node, node.input(1)));
  const std::optional<Shape> shape = broadcast_shapes(node, asked, x.shape);
  if (!shape) node.fail("cannot expand ", x, " to ", bracketed(asked));
  if (*shape == x.shape) return x;
  return node.compute(*shape, [&](const Exprs& i) { return broadcast_at(x, *shape, i); });
}

Tensor lower_tile(const Node& node) {
  const Tensor& x = node.input(0);
  Shape shape = shape_of(node, integers_of(node, node.input(1), x.rank()));
  if (shape.size() != x.shape.size()) node.fail("it has ", shape.size(), " repeats for ", x);
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * x.extent(axis);
  return node.compute(shape, [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = floor_mod(i[axis], x.extent(axis));
    return x(i);
  });
}

std::int64_t block_size(const Node& node) {
  const std::int64_t block = node.integer("blocksize");
  if (block < 1 || !std::in_range<std::int32_t>(block)) node.fail("the attribute 'blocksize' must be positive");
  return block;
}

Tensor lower_depth_to_space(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 4);
  const std::int64_t block = block_size(node);
  const bool depth_is_inner = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Expr depth = floor_div(x.extent(1), block * block);
  node.require(eq(depth * block * block, x.extent(1)), "the channels of ", x, " must be a multiple of ", block * block);
  return node.compute({x.extent(0), depth, x.extent(2) * block, x.extent(3) * block}, [&](const Exprs& i) {
    const Expr cell = floor_mod(i[2], block) * block + floor_mod(i[3], block);
    const Expr channel = depth_is_inner ? cell * depth + i[1] : i[1] * block * block + cell;
    return x({i[0], channel, floor_div(i[2], block), floor_div(i[3], block)});
  });
}

Tensor lower_space_to_depth(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 4);
  const std::int64_t block = block_size(node);
  node.require(eq(floor_mod(x.extent(2), block), 0) && eq(floor_mod(x.extent(3), block), 0), "the height and width of ",
               x, " must be multiples of ", block);
  const Shape shape{x.extent(0), x.extent(1) * block * block, floor_div(x.extent(2), block),
                    floor_div(x.extent(3), block)};
  const bool depth_is_inner = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return node.compute(shape, [&](const Exprs& i) {
    Exprs cell =
        unflatten_index(i[1], depth_is_inner ? Shape{block, block, x.extent(1)} : Shape{x.extent(1), block, block});
    if (!depth_is_inner) std::ranges::rotate(cell, cell.begin() + 1);
    return x({i[0], cell[2], i[2] * block + cell[0], i[3] * block + cell[1]});
  });
}

}  // namespace

void add_reshape_operators(OperatorTable& table) {
  const auto add_maker = [&](std::string op_type, Lowering lower) {
    table.add(std::move(op_type), std::move(lower), Halves::kKept);
  };
  add_maker("Constant", [](const Node& node) { return node.builder().constant(constant_value(node)); });
  add_maker("ConstantOfShape", lower_constant_of_shape);
  add_maker("EyeLike", lower_eye_like);
  add_maker("Shape", lower_shape);
  add_maker("Size", [](const Node& node) {
    return node.builder().from_elements(DType::kInt64, {}, {product(node.input(0).shape)});
  });
  table.add("Range", lower_range);

  const auto add = [&](std::string op_type, Lowering lower) {
    table.add(std::move(op_type), std::move(lower), Halves::kMoved);
  };
  add("DepthToSpace", lower_depth_to_space);
  add("Expand", lower_expand);
  add("Flatten", lower_flatten);
  add("Identity", [](const Node& node) { return node.values(); });
  add("Reshape", lower_reshape);
  add("SpaceToDepth", lower_space_to_depth);
  add("Squeeze", lower_squeeze);
  add("Tile", lower_tile);
  add("Transpose", lower_transpose);
  add("Unsqueeze", lower_unsqueeze);
}

}  // namespace tilewright::frontend
