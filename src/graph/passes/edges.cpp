#include "graph/passes/edges.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "support/random.h"

namespace tilewright {
namespace {

bool is_comparison(const Expr& expr) { return expr.op() == Op::kEq || expr.op() == Op::kLt || expr.op() == Op::kLe; }

// Tests for NaN and infinity do not care about last bits.
bool tests_finiteness(const Expr& comparison) {
  const auto is_infinite = [](const Expr& side) { return std::isinf(side.as_real().value_or(0)); };
  return comparison[0] == comparison[1] || std::ranges::any_of(comparison->operands, is_infinite);
}

// The value just where the comparison changes sides. An arbitrary number stands for each other operand.
Expr at_threshold(const Expr& value, const Expr& comparison) {
  const std::size_t moving = comparison[0].op() == Op::kConstant ? 1 : 0;
  return rewrite(replace(value, comparison[moving], comparison[1 - moving]), [](const Expr& part) {
    const bool is_operand = (part.op() == Op::kLoad || part.op() == Op::kReduce) && is_float(part.type());
    return is_operand ? std::optional(Expr::real(part.type(), 1 + Rng(part->hash).uniform())) : std::nullopt;
  });
}

// If the operation chooses between two formulas that meet at the threshold, as a leaky Relu does: their comparison.
// The choice may be that of a factor, as in x * select(x < 0, slope, 1).
std::optional<Expr> comparison_at_kink(const Expr& operation) {
  const Expr& choice = operation.op() == Op::kMul ? operation[1] : operation;
  if (choice.op() != Op::kSelect || !is_comparison(choice[0]) || !is_float(choice[0][0].type())) return std::nullopt;
  const auto side = [&](const Expr& chosen) {
    return at_threshold(operation.op() == Op::kMul ? operation[0] * chosen : chosen, choice[0]).as_real();
  };
  const std::optional<double> one = side(choice[1]);
  return one && one == side(choice[2]) ? std::optional(choice[0]) : std::nullopt;
}

}  // namespace

Exprs EdgeFinder::values_at_edges(TensorId output, const Expr& body) {
  of_values_.clear();
  of_tensors_[output] = clearance_of(body);
  Exprs found;
  std::unordered_set<Expr> seen;
  for (Exprs waiting{body}; !waiting.empty();) {
    const Expr part = waiting.back();
    waiting.pop_back();
    if (!reads_memory(part) || !seen.insert(part).second) continue;
    if (const std::optional<Expr> comparison = comparison_at_kink(part)) {
      // The same comparison may still be a step for another reader, so only this use of it is passed over.
      const Expr& choice = part.op() == Op::kMul ? part[1] : part;
      waiting.insert(waiting.end(), {(*comparison)[0], (*comparison)[1], choice[1], choice[2]});
      if (part.op() == Op::kMul) waiting.push_back(part[0]);
    } else {
      found.append_range(operands_at_edge(part));
      waiting.append_range(part->operands);
    }
  }
  return found;
}

Exprs EdgeFinder::operands_at_edge(const Expr& operation) {
  const Exprs& all = operation->operands;
  if (all.empty() || !is_float(all[0].type())) return {};
  const auto unless = [&](const Expr& operand, Clearance needed) {
    return clearance_of(operand) >= needed ? Exprs{} : Exprs{operand};
  };
  switch (operation.op()) {
    case Op::kEq:
    case Op::kLt:
    case Op::kLe: {
      const auto is_sign_of = [&](std::size_t side) {
        return all[1 - side].as_real() == 0 && clearance_of(all[side]) == Clearance::kPositive;
      };
      return tests_finiteness(operation) || is_sign_of(0) || is_sign_of(1) ? Exprs{} : all;
    }
    case Op::kCast:
      return is_float(operation.type()) ? Exprs{} : all;
    case Op::kBitcast:
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return all;
    case Op::kSqrt:
      return unless(all[0], Clearance::kSquares);
    case Op::kDiv:
      return unless(all[1], Clearance::kPlusEpsilon);
    case Op::kMath:
      switch (operation->function()) {
        using enum MathFunction;
        case kLog1p:
          // Its domain ends at -1, far from a value that is clamped at 0.
          if (all[0].op() == Op::kMax && all[0][1].as_real() >= 0) return {};
          [[fallthrough]];
        case kLog:
          return unless(all[0], Clearance::kPositive);
        case kPow:
          return unless(all[0], Clearance::kPlusEpsilon);
        case kFmod:
        case kTan:
        case kAsin:
        case kAcos:
        case kAcosh:
        case kAtanh:
          return all;
        default:
          return {};
      }
    default:
      return {};
  }
}

EdgeFinder::Clearance EdgeFinder::clearance_of(const Expr& value) {
  if (!is_float(value.type())) return Clearance::kNone;
  if (const auto known = of_values_.find(value); known != of_values_.end()) return known->second;
  const Clearance clearance = derive_clearance(value);
  return of_values_[value] = clearance;
}

EdgeFinder::Clearance EdgeFinder::derive_clearance(const Expr& value) {
  using enum Clearance;
  const auto least = [&](std::size_t a, std::size_t b) {
    return std::min(clearance_of(value[a]), clearance_of(value[b]));
  };
  switch (value.op()) {
    case Op::kConstant:
      return value->real > 0 ? kPositive : (value->real == 0 ? kSquares : kNone);
    case Op::kLoad: {
      const auto [known, is_new] = of_tensors_.emplace(value->id(), kNone);
      if (const std::optional<Array>& constant = graph_[value->id()].constant; constant && is_new) {
        const auto is_positive = [&](std::int64_t position) { return constant->real_at(position) > 0; };
        if (std::ranges::all_of(std::views::iota(0L, constant->size()), is_positive)) known->second = kPositive;
      }
      return known->second;
    }
    case Op::kCast:
      // A count, such as a mean divides by.
      return !reads_memory(value) && value[0]->bounds.min >= 0 ? kPositive : clearance_of(value[0]);
    case Op::kReduce:
    case Op::kSqrt:
      return clearance_of(value[0]);
    case Op::kSigmoid:
      return kPositive;
    case Op::kMath:
      if (value->function() == MathFunction::kPow && clearance_of(value[0]) >= kPlusEpsilon) return kPlusEpsilon;
      return value->function() == MathFunction::kExp ? kPositive : kNone;
    case Op::kSelect:
      return least(1, 2);
    case Op::kMin:
    case Op::kDiv:
      return least(0, 1);
    case Op::kMul:
      return value[0] == value[1] ? std::max(least(0, 1), kSquares) : least(0, 1);
    case Op::kAdd:
    case Op::kMax: {
      const bool is_raised = std::max(clearance_of(value[0]), clearance_of(value[1])) > kSquares;
      return least(0, 1) == kSquares && is_raised ? kPlusEpsilon : least(0, 1);
    }
    default:
      return kNone;
  }
}

}  // namespace tilewright
