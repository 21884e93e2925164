#include "ir/proof.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ir/algebra.h"
#include "ir/products.h"
#include "support/arithmetic.h"
#include "support/random.h"

namespace tilewright {
namespace {

constexpr int kProofDepth = 8;

// Evaluates with arbitrary sizes, and each axis at its first or last index.
class SamplePoint {
 public:
  explicit SamplePoint(std::uint64_t number) : number_(number) {}

  // None if there is no such point.
  std::optional<std::int64_t> value_of(const Expr& expr) {
    constexpr int kWorthRemembering = 16;
    if (expr->tree_size < kWorthRemembering) return compute(expr);
    if (const auto known = values_.find(&*expr); known != values_.end()) return known->second;
    const std::optional<std::int64_t> value = compute(expr);
    return values_[&*expr] = value;
  }

 private:
  std::optional<std::int64_t> compute(const Expr& expr) {
    if (expr.op() == Op::kConstant) return expr.as_integer();
    if (expr.op() == Op::kSize) return Rng(expr->hash + number_).pick(std::array{1, 2, 7, 16, 37, 64, 250, 401});
    constexpr std::array kKnown{Op::kSum, Op::kAxis, Op::kMul, Op::kFloorDiv, Op::kFloorMod, Op::kMin, Op::kMax};
    if (!std::ranges::contains(kKnown, expr.op())) return std::nullopt;
    std::array<std::int64_t, 2> x{};
    __int128 total = expr->integer;
    for (std::size_t i = 0; i < expr->operands.size(); ++i) {
      const std::optional<std::int64_t> operand = value_of(expr[i]);
      if (!operand) return std::nullopt;
      x[i % 2] = *operand;
      if (expr.op() == Op::kSum) total += __int128{*operand} * expr->coefficients[i];
    }
    switch (expr.op()) {
      case Op::kAxis:
        return x[0] <= 0 ? std::nullopt : std::optional(Rng(expr->hash + number_).chance(0.5) ? 0 : x[0] - 1);
      case Op::kMul:
        return static_cast<std::int64_t>(__int128{x[0]} * x[1]);
      case Op::kFloorDiv:
        return floor_div(x[0], x[1]);
      case Op::kFloorMod:
        return floor_mod(x[0], x[1]);
      case Op::kMin:
        return std::min(x[0], x[1]);
      case Op::kMax:
        return std::max(x[0], x[1]);
      default:
        return static_cast<std::int64_t>(total);
    }
  }

  std::uint64_t number_;
  std::unordered_map<const ExprNode*, std::optional<std::int64_t>> values_;
};

// Most claims are false, and trying a few points shows that far sooner than a search for a proof gives up.
bool has_counterexample(const Expr& expr) {
  constexpr std::uint64_t kPoints = 24;
  for (std::uint64_t point = 0; point < kPoints; ++point) {
    if (SamplePoint(point).value_of(expr).value_or(0) < 0) return true;
  }
  return false;
}

bool prove(const Expr& expr, int depth);

// Tries to prove `rest + term >= 0` with one factor of the term replaced by a bound. No answer if none has a bound.
std::optional<bool> prove_by_bounding(const Expr& rest, const Addend& term, Op kind, int depth) {
  for (const Expr& factor : factors_of(term.product)) {
    if (factor.op() != kind) continue;
    const Expr others = without_factors(term.product, factor).value_or(1);
    if (others->bounds.min < 0) continue;
    const bool negative = term.coefficient < 0;
    const auto holds_with = [&](const Expr& bound) {
      return prove(rest + others * bound * term.coefficient, depth - 1);
    };
    if (kind == Op::kAxis) return holds_with(negative ? extent_of(factor) - 1 : 0);
    if (kind == Op::kMin || kind == Op::kMax) {
      return negative == (kind == Op::kMin) ? holds_with(factor[0]) || holds_with(factor[1])
                                            : holds_with(factor[0]) && holds_with(factor[1]);
    }
    if (factor[1]->bounds.min < 0) continue;
    if (kind == Op::kFloorMod) return holds_with(negative ? factor[1] - 1 : 0);
    // Scales the inequality by the divisor. It can be zero only where the dividend is an axis of an empty loop.
    if (factor[1]->bounds.min == 0 && !factor[0]->contains(Op::kAxis)) continue;
    const Expr dividend = negative ? factor[0] : factor[0] - factor[1] + 1;
    return prove((rest + 1) * factor[1] - 1 + others * dividend * term.coefficient, depth - 1);
  }
  return std::nullopt;
}

bool prove(const Expr& expr, int depth) {
  if (expr->bounds.min >= 0) return true;
  const bool intervals_are_tight = !expr->contains(Op::kSize) && !expr->contains(Op::kMin) && !expr->contains(Op::kMax);
  if (expr->bounds.max < 0 || depth == 0 || intervals_are_tight || expr->is_data) return false;
  if (has_counterexample(expr)) return false;
  // Axes of constant extent are eliminated last, since they may appear in another axis's extent or in a minimum.
  Polynomial sum(expr);
  std::ranges::stable_partition(sum.terms, [](const Addend& term) {
    return term.product.op() != Op::kAxis || extent_of(term.product)->contains(Op::kAxis);
  });
  for (const Addend& term : sum.terms) {
    const Expr rest = expr - term.product * term.coefficient;
    for (const Op kind : {Op::kMin, Op::kMax, Op::kFloorMod, Op::kFloorDiv, Op::kAxis}) {
      if (const auto answer = prove_by_bounding(rest, term, kind, depth)) return *answer;
    }
  }
  return false;
}

}  // namespace

bool provably_non_negative(const Expr& expr) { return prove(expr, kProofDepth); }

}  // namespace tilewright
