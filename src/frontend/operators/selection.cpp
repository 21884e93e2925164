// Operators that sort, select, scatter or accumulate, each through a routine.
#include <algorithm>
#include <numeric>

#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "runtime/routines/routines.h"

namespace tilewright::frontend {
namespace {

using routines::Combination;

constexpr DType kIndex = DType::kInt64;

Values lower_top_k(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), -1);
  node.ignore("sorted");  // Sorted results are always allowed.
  const Expr k = size_of(node, node.opset() < 10 ? Expr(node.integer("k")) : scalar_of(node, node.input(1)));
  node.require(k <= x.extent(axis), "k is larger than axis ", axis, " of ", x);
  const Shape shape = replaced(x.shape, axis, k);
  return called(node, "top_k", {x, shape_tensor(node, shape)}, {axis, node.flag("largest", true)},
                {{x.type, shape}, {kIndex, shape}, {kIndex, {node.builder().fresh_size()}}});
}

Tensor non_zero(const Node& node, const Tensor& x) {
  const Expr zero = zero_of(node, x.type);
  const Tensor flags = x.type == DType::kBool ? x : mapped(node, x, [&](const Expr& v) { return ne(v, zero); });
  // Before Range existed, exporters wrote arange as the NonZero of a tensor of ones.
  if (x.rank() == 1 && node.builder().resolve(flags(axes_of(x.shape))).is(1)) {
    return node.compute({1, x.extent(0)}, [](const Exprs& i) { return i[1]; });
  }
  return called(node, "non_zero", {flags}, {}, {{kIndex, {x.rank(), node.builder().fresh_size()}}})[0];
}

// The input, and the axis along which to work. With no attribute, the input is flattened.
std::pair<Tensor, int> input_along_axis(const Node& node) {
  const Tensor& x = node.input(0);
  if (node.has_attribute("axis")) return {x, node.axis("axis", x.rank())};
  return {reshaped(node, x, {product(x.shape)}), 0};
}

Tensor taken(const Node& node, const Tensor& x, int axis, const Tensor& indices) {
  return node.apply("Gather", {x, indices}, {{"axis", axis}});
}

Tensor lower_compress(const Node& node) {
  const auto [x, axis] = input_along_axis(node);
  const Tensor& condition = node.input_of_rank(1, 1);
  const Tensor places = non_zero(node, sliced(node, condition, 0, 0, min(condition.extent(0), x.extent(axis))));
  return taken(node, x, axis, reshaped(node, places, {places.extent(1)}));
}

Values lower_unique(const Node& node) {
  const auto [x, axis] = input_along_axis(node);
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const Tensor rows = reshaped(node, transposed(node, x, order), {x.extent(axis), product(replaced(x.shape, axis, 1))});
  const Expr count = node.builder().fresh_size();
  const Tensors found = called(node, "unique_rows", {rows}, {node.flag("sorted", true)},
                               {{kIndex, {count}}, {kIndex, {x.extent(axis)}}, {kIndex, {count}}});
  return Tensors{taken(node, x, axis, found[0]), found[0], found[1], found[2]};
}

Tensor lower_non_max_suppression(const Node& node) {
  const Tensor& boxes = node.input_of_rank(0, 3);
  const Tensor& scores = node.input_of_rank(1, 3);
  require_shape(node, boxes, {scores.extent(0), scores.extent(2), 4}, "the list of boxes");
  const auto limit = [&](int input, DType type) {
    return scalar_tensor(node, type, node.has_input(input) ? scalar_of(node, node.input(input)) : Expr(0));
  };
  return called(node, "non_max_suppression",
                {boxes, scores, limit(2, kIndex), limit(3, DType::kFloat32), limit(4, DType::kFloat32)},
                {node.flag("center_point_box"), node.has_input(4)}, {{kIndex, {node.builder().fresh_size(), 3}}})[0];
}

// Combines updates with data at the node's indices.
using Scatter = std::function<Tensor(Combination how, const Tensor& data, const Tensor& updates)>;

// The mean of each element and its updates. That of integers rounds down.
Tensor scattered_mean(const Node& node, const Scatter& scatter) {
  const Tensor data = node.widened(node.input(0));
  const Tensor updates = node.widened(node.input(2));
  if (!is_float(data.type) && !is_integer(data.type)) node.fail("there is no mean of ", data);
  const auto totals = [&](const std::function<Expr(const Expr&)>& term) {
    return scatter(Combination::kAdd, mapped(node, data, term), mapped(node, updates, term));
  };
  const Tensor counts = totals([](const Expr&) { return Expr(1); });
  if (is_float(data.type)) {
    return mapped(node, Tensors{scatter(Combination::kAdd, data, updates), counts},
                  [](const Exprs& v) { return v[0] / cast(v[0].type(), v[1]); });
  }
  // The upper and lower 32 bits are summed apart, so that no sum overflows. Then it is a long division.
  constexpr std::int64_t kBase = std::int64_t{1} << 32;
  const DType wide = is_signed(data.type) ? DType::kInt64 : DType::kUInt64;
  const Tensor upper = totals([&](const Expr& x) { return cast(kIndex, binary(Op::kShiftRight, cast(wide, x), 32)); });
  const Tensor lower = totals([&](const Expr& x) { return cast(kIndex, cast(wide, x) && (kBase - 1)); });
  return node.compute(data.shape, [&](const Exprs& i) {
    const Expr rest = floor_mod(upper(i), counts(i)) * kBase + lower(i);
    return cast(data.type, floor_div(upper(i), counts(i)) * kBase + floor_div(rest, counts(i)));
  });
}

Tensor scattered(const Node& node, const std::string& routine, const Dims& more_options,
                 const std::vector<TensorType>& workspaces) {
  const Tensor indices = converted(node.builder(), node.input(1), kIndex);
  const Scatter scatter = [&](Combination how, const Tensor& data, const Tensor& updates) {
    Dims options{static_cast<int>(how)};
    options.append_range(more_options);
    std::vector<TensorType> outputs{{data.type, data.shape}};
    outputs.append_range(workspaces);
    return called(node, routine, {data, indices, updates}, options, outputs)[0];
  };
  // All but the last are in the order of Combination.
  const std::vector<std::string_view> names{"none", "add", "mul", "min", "max", "mean"};
  const std::string reduction = node.choice("reduction", names);
  const Tensor& data = node.input(0);
  if (reduction == "none") return scatter(Combination::kReplace, data, node.input(2));
  if (reduction == "mean") return node.rounded(scattered_mean(node, scatter), data.type);
  const auto how = static_cast<Combination>(std::ranges::find(names, reduction) - names.begin());
  return node.rounded(scatter(how, node.widened(data), node.widened(node.input(2))), data.type);
}

Tensor lower_scatter_elements(const Node& node) {
  const Tensor& data = node.input(0);
  const Tensor& indices = node.input_of_rank(1, data.rank());
  const int axis = node.axis("axis", data.rank(), 0);
  require_shape(node, node.input(2), indices.shape, "the update");
  for (int other = 0; other < data.rank(); ++other) {
    if (other == axis) continue;
    node.require(indices.extent(other) <= data.extent(other), "the indices ", indices, " reach beyond ", data);
  }
  return scattered(node, "scatter_elements", {axis}, {});
}

Tensor lower_scatter_nd(const Node& node) {
  const Tensor& data = node.input(0);
  const Tensor& indices = node.input_of_rank(1, 1, Node::kAnyRank);
  // The ranks tell the last extent of the indices, even where that is a symbol.
  const int depth = data.rank() + indices.rank() - 1 - node.input(2).rank();
  node.require(Expr(0 <= depth && depth <= data.rank()) && eq(indices.shape.back(), depth), "the indices ", indices,
               " and the update ", node.input(2), " do not fit ", data);
  require_shape(node, node.input(2), joined(part(indices.shape, 0, indices.rank() - 1), part(data.shape, depth)),
                "the update");
  return scattered(node, "scatter_slices", {}, {{kIndex, {product(part(indices.shape, 0, indices.rank() - 1))}}});
}

Tensor lower_cumulative(const Node& node, Combination how) {
  const Tensor& x = node.input(0);
  const Expr axis = from_front(cast(kIndex, scalar_of(node, node.input(1))), x.rank());
  node.require(within(axis, x.rank()), "its axis is out of range for ", x);
  return called(node, "accumulate", {x, scalar_tensor(node, kIndex, axis)},
                {static_cast<int>(how), node.flag("exclusive"), node.flag("reverse")}, {{x.type, x.shape}})[0];
}

// In float64, since along a long axis each step would add less than a float32 can show.
Tensor lower_log_cumulative_sum_exp(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensors inputs{converted(node.builder(), x, DType::kFloat64),
                       scalar_tensor(node, kIndex, node.axis("axis", x.rank(), 0))};
  const Tensor totals = called(node, "accumulate", inputs, {static_cast<int>(Combination::kLogAddExp), 0, 0},
                               {{DType::kFloat64, x.shape}})[0];
  return converted(node.builder(), totals, x.type);
}

Tensor lower_det(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const int rows = x.rank() - 2;
  node.require(eq(x.extent(rows), x.shape.back()), "the matrices of ", x, " must be square");
  const Tensors results = called(node, "determinant", {converted(node.builder(), x, DType::kFloat64)}, {},
                                 {{DType::kFloat64, part(x.shape, 0, rows)}, {DType::kFloat64, part(x.shape, rows)}});
  return converted(node.builder(), results[0], x.type);
}

}  // namespace

void add_selection_operators(OperatorTable& table) {
  table.add("Compress", lower_compress, Halves::kMoved);
  table.add("CumProd", [](const Node& node) { return lower_cumulative(node, Combination::kMultiply); });
  table.add("CumSum", [](const Node& node) { return lower_cumulative(node, Combination::kAdd); });
  table.add("Det", lower_det);
  table.add("LogCumSumExp", lower_log_cumulative_sum_exp);
  table.add("NonMaxSuppression", lower_non_max_suppression);
  table.add("NonZero", [](const Node& node) { return non_zero(node, node.input(0)); });
  table.add("Scatter", lower_scatter_elements, Halves::kMoved);
  table.add("ScatterElements", lower_scatter_elements, Halves::kMoved);
  table.add("ScatterND", lower_scatter_nd, Halves::kMoved);
  table.add("TopK", lower_top_k);
  table.add("Unique", lower_unique);
}

}  // namespace tilewright::frontend
