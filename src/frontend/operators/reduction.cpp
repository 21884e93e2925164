// Reductions over chosen axes, and the operators built on one: ArgMax, Softmax and their like.
#include <algorithm>
#include <cmath>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

struct ChosenAxes {
  AxisFlags flags;
  int result_rank = 0;
};

ChosenAxes chosen_axes(const Node& node, int rank) {
  const Exprs axes = integers_of(node, "axes", 1);
  // As in PyTorch and ONNX Runtime, a scalar takes any axes.
  const bool means_all = (!node.flag("noop_with_empty_axes") && axes.empty()) || rank == 0;
  const AxisFlags flags = means_all ? axis_range(0, rank, rank) : listed_axes(node, axes, rank);
  if (node.flag("keepdims", true)) return {flags, rank};
  const auto possible = std::ranges::count_if(flags, [](const Expr& flag) { return !flag.is(0); });
  return {flags, rank - static_cast<int>(means_all ? rank : std::min(possible, std::ssize(axes)))};
}

using Formula = Expr (*)(const ReductionSite& site, const Expr& x);

void add_reduction(OperatorTable& table, std::string op_type, Formula formula) {
  table.add(std::move(op_type), [formula](const Node& node) {
    const Tensor& x = node.input(0);
    const ChosenAxes chosen = chosen_axes(node, x.rank());
    return reduced(node, x.shape, chosen.flags, chosen.result_rank, [&](const ReductionSite& site) {
      return cast(x.type, formula(site, x.type == DType::kBool ? cast(DType::kUInt8, x(site.at)) : x(site.at)));
    });
  });
}

Expr as_real(const Expr& x) { return is_float(x.type()) ? x : cast(DType::kFloat64, x); }
Expr logarithm(const Expr& x) { return math(MathFunction::kLog, x); }

Tensor lower_log_sum_exp(const Node& node) {
  const Tensor& x = node.input(0);
  const ChosenAxes chosen = chosen_axes(node, x.rank());
  const Tensor peak = reduced(node, Reducer::kMax, x, chosen.flags);
  return reduced(node, x.shape, chosen.flags, chosen.result_rank, [&](const ReductionSite& site) {
    // Subtracting an infinite maximum would give NaN.
    const Expr shift = select(abs(as_real(peak(site.kept))) < INFINITY, as_real(peak(site.kept)), 0);
    return cast(x.type, logarithm(sum(site.axes, exp(as_real(x(site.at)) - shift))) + shift);
  });
}

// Row-major, counting the flagged axes alone.
Expr position_among(const AxisFlags& flags, const Shape& shape, const Exprs& at) {
  Expr position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (flags[axis].is(1)) position = position * shape[axis] + at[axis];
  }
  return position;
}

// The position of the first or last extreme among the flagged axes. As in NumPy, a NaN is the most extreme.
Tensor position_of_extreme(const Node& node, Reducer reducer, const Tensor& x, const AxisFlags& flags, int result_rank,
                           bool wants_last) {
  const Tensor extreme = reduced(node, reducer, x, flags);
  return reduced(node, x.shape, flags, result_rank, [&](const ReductionSite& site) {
    const Expr element = x(site.at);
    const Expr matches = eq(element, extreme(site.kept)) || (is_float(x.type) ? ne(element, element) : Expr(false));
    const Expr position = position_among(flags, x.shape, site.at);
    return reduce(wants_last ? Reducer::kMax : Reducer::kMin, site.axes,
                  select(matches, position, wants_last ? 0 : site.count - 1));
  });
}

Tensor lower_arg_extreme(const Node& node, Reducer reducer) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), 0);
  node.require(0 < x.extent(axis) || eq(product(replaced(x.shape, axis, 1)), 0), "axis ", axis, " of ", x, " is empty");
  return position_of_extreme(node, reducer, x, axis_range(axis, axis + 1, x.rank()),
                             x.rank() - (node.flag("keepdims", true) ? 0 : 1), node.flag("select_last_index"));
}

// Before opset 13, Softmax and its like span every axis from `axis` on.
AxisFlags softmax_axes(const Node& node) {
  const int rank = node.input(0).rank();
  const bool is_early = node.opset() < 13;
  const int axis = node.axis("axis", rank, is_early ? 1 : -1);
  return axis_range(axis, is_early ? rank : axis + 1, rank);
}

Tensor lower_log_softmax(const Node& node) {
  const Tensor& x = node.input(0);
  const AxisFlags flags = softmax_axes(node);
  const Tensor shifted = combined(node, Op::kSub, x, reduced(node, Reducer::kMax, x, flags));
  // The maximum's term is 1, and adding tiny ones to that would lose them. So each term is split into a coarse part,
  // which is 1 at the maximum and 0 well below it, and the rest. Unlike a test for the maximum, this is continuous.
  const auto coarse = [&](const Exprs& at) { return max(shifted(at) + 1, 0); };
  const Tensor coarse_sum = reduced(node, x.shape, flags, x.rank(),
                                    [&](const ReductionSite& site) { return sum(site.axes, coarse(site.at)); });
  const Tensor total = reduced(node, x.shape, flags, x.rank(), [&](const ReductionSite& site) {
    const Expr rest = sum(site.axes, exp(shifted(site.at)) - coarse(site.at));
    return math(MathFunction::kLog1p, max(rest + (coarse_sum(site.kept) - 1), 0));
  });
  return combined(node, Op::kSub, shifted, total);
}

Tensor lower_hardmax(const Node& node) {
  const Tensor& x = node.input(0);
  const AxisFlags flags = softmax_axes(node);
  const Tensor winner = position_of_extreme(node, Reducer::kMax, x, flags, x.rank(), false);
  return node.compute(x.shape, [&](const Exprs& i) {
    return cast(x.type, eq(position_among(flags, x.shape, i), broadcast_at(winner, x.shape, i)));
  });
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  using Site = const ReductionSite&;
  add_reduction(table, "ReduceL1", [](Site site, const Expr& x) { return sum(site.axes, abs(x)); });
  add_reduction(table, "ReduceL2", [](Site site, const Expr& x) { return sqrt(as_real(sum(site.axes, x * x))); });
  add_reduction(table, "ReduceLogSum", [](Site site, const Expr& x) { return logarithm(as_real(sum(site.axes, x))); });
  add_reduction(table, "ReduceMax", [](Site site, const Expr& x) { return reduce(Reducer::kMax, site.axes, x); });
  add_reduction(table, "ReduceMean",
                [](Site site, const Expr& x) { return sum(site.axes, x) / cast(x.type(), site.count); });
  add_reduction(table, "ReduceMin", [](Site site, const Expr& x) { return reduce(Reducer::kMin, site.axes, x); });
  add_reduction(table, "ReduceProd", [](Site site, const Expr& x) { return reduce(Reducer::kProduct, site.axes, x); });
  add_reduction(table, "ReduceSum", [](Site site, const Expr& x) { return sum(site.axes, x); });
  add_reduction(table, "ReduceSumSquare", [](Site site, const Expr& x) { return sum(site.axes, x * x); });
  table.add("ReduceLogSumExp", lower_log_sum_exp);
  table.add("ArgMax", [](const Node& node) { return lower_arg_extreme(node, Reducer::kMax); });
  table.add("ArgMin", [](const Node& node) { return lower_arg_extreme(node, Reducer::kMin); });
  table.add("Hardmax", lower_hardmax);
  table.add("LogSoftmax", lower_log_softmax);
  table.add("Softmax", [](const Node& node) { return softmax(node, node.input(0), softmax_axes(node)); });
}

}  // namespace tilewright::frontend
