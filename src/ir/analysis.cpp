#include "ir/analysis.h"

#include <algorithm>
#include <unordered_set>

#include "ir/algebra.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

// Visits each distinct subexpression, and goes below those for which `visit` is true.
template <typename Visit>
void walk(const Expr& expr, std::unordered_set<Expr>& seen, const Visit& visit) {
  if (!seen.insert(expr).second || !visit(expr)) return;
  for (const Expr& operand : expr->operands) walk(operand, seen, visit);
}

template <typename Visit>
void walk(const Expr& expr, const Visit& visit) {
  std::unordered_set<Expr> seen;
  walk(expr, seen, visit);
}

int own_cost(const Expr& value) {
  switch (value.op()) {
    case Op::kSelect:
      return reads_memory(value[0]) ? 1 : 0;
    case Op::kDiv:
    case Op::kFloorDiv:
    case Op::kFloorMod:
    case Op::kSqrt:
      return 8;
    case Op::kSigmoid:
    case Op::kMath:
      return 20;
    default:
      return 1;
  }
}

}  // namespace

std::optional<Expr> reduction_in(const Expr& body) {
  if (body.op() == Op::kReduce) return body;
  const auto holder =
      std::ranges::find_if(body->operands, [](const Expr& part) { return part->contains(Op::kReduce); });
  return holder == body->operands.end() ? std::nullopt : reduction_in(*holder);
}

Exprs reduction_axes(const Expr& reduction) { return {reduction->operands.begin() + 1, reduction->operands.end()}; }

Expr reduced_terms(const Stage& stage) {
  const std::optional<Expr> reduction = reduction_in(stage.body);
  return reduction ? product(stage.shape) * product(extents_of(reduction_axes(*reduction))) : 0;
}

Exprs axes_in(const Expr& expr) {
  Exprs axes;
  walk(expr, [&](const Expr& part) {
    if (part.op() == Op::kAxis) axes.push_back(part);
    return part.op() != Op::kAxis && part->contains(Op::kAxis);
  });
  return axes;
}

bool is_contraction(const Expr& body) {
  const std::optional<Expr> reduction = reduction_in(body);
  if (!reduction || (*reduction)->reducer() != Reducer::kSum) return false;
  const Expr& term = (*reduction)[0];
  return (term.op() == Op::kMul || term.op() == Op::kDot) && reads_memory(term[0]) && reads_memory(term[1]) &&
         !std::ranges::is_permutation(axes_in(term[0]), axes_in(term[1]));
}

bool is_float_matrix_product(const Expr& body) {
  if (!is_contraction(body)) return false;
  const Expr sum = *reduction_in(body);
  if (product(extents_of(reduction_axes(sum)))->bounds.max <= kLongestSumLeftInFloats) return false;
  const auto output_axes = [&](const Expr& factor) {
    Exprs axes = axes_in(factor);
    std::erase_if(axes, [&](const Expr& axis) { return std::ranges::contains(reduction_axes(sum), axis); });
    return axes;
  };
  const Exprs first = output_axes(sum[0][0]);
  const Exprs second = output_axes(sum[0][1]);
  const auto shared =
      std::ranges::count_if(first, [&](const Expr& axis) { return std::ranges::contains(second, axis); });
  return sum.type() == DType::kFloat32 && (shared == 0 || shared < std::min(std::ssize(first), std::ssize(second)));
}

bool has_window(const Expr& load, const Exprs& reduction_axes) {
  const auto is_reduced = [&](const Expr& axis) { return std::ranges::contains(reduction_axes, axis); };
  return std::ranges::any_of(load->operands, [&](const Expr& index) {
    const Exprs axes = axes_in(index);
    return std::ranges::any_of(axes, is_reduced) && !std::ranges::all_of(axes, is_reduced);
  });
}

bool is_regular_index(const Expr& index) {
  constexpr std::array kRegular{Op::kSum, Op::kMul, Op::kFloorDiv, Op::kFloorMod};
  bool is_regular = !reads_memory(index);
  walk(index, [&](const Expr& part) {
    if (part.op() == Op::kAxis || !part->contains(Op::kAxis)) return false;
    is_regular = is_regular && std::ranges::contains(kRegular, part.op());
    return is_regular;
  });
  return is_regular;
}

int arithmetic_cost(const Exprs& values) {
  int cost = 0;
  const auto add_cost = [&](const Expr& part) {
    constexpr std::array kLeaves{Op::kLoad, Op::kRead, Op::kReduce, Op::kVariable};
    if (std::ranges::contains(kLeaves, part.op()) || part->operands.empty()) return false;
    const bool is_index = part.type() == DType::kInt64 || part.type() == DType::kBool;
    if (is_index && !reads_memory(part)) return false;
    cost += own_cost(part);
    return true;
  };
  std::unordered_set<Expr> seen;
  for (const Expr& value : values) walk(value, seen, add_cost);
  return cost;
}

int node_count(const Expr& expr) {
  int count = 0;
  walk(expr, [&](const Expr& part) {
    ++count;
    return part.op() != Op::kAxis;
  });
  return count;
}

Exprs conjuncts(const Expr& condition) {
  Exprs terms;
  walk(condition, [&](const Expr& part) {
    if (part.op() != Op::kAnd && !part.is(1)) terms.push_back(part);
    return part.op() == Op::kAnd;
  });
  return terms;
}

}  // namespace tilewright
