#include "ir/algebra.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/products.h"
#include "ir/proof.h"
#include "ir/rewrite.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Products of larger sums are not distributed, so that repeated squaring cannot blow up.
constexpr std::size_t kMostDistributedTerms = 48;

std::int64_t wrapping_multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b) +
                                   static_cast<std::uint64_t>(c));
}

Expr node(Op op, const Expr& a, const Expr& b, DType type = DType::kInt64) {
  return Expr(ExprNode{.op = op, .type = type, .operands = {a, b}});
}

bool reaches(std::int64_t number, std::int64_t limit) { return number <= -limit || number >= limit; }

// Loads sort last and keep their order, so that the canonical form does not depend on how tensors are numbered.
bool precedes(const Expr& a, const Expr& b) { return !reads_memory(a) && (reads_memory(b) || a->hash < b->hash); }

bool may_wrap(const Expr& expr) {
  return expr->is_data && (expr->bounds.min == Interval{}.min || expr->bounds.max == Interval{}.max);
}

Expr product_of(Exprs factors) {
  if (factors.empty()) return 1;
  std::ranges::stable_sort(factors, precedes);
  return std::accumulate(factors.begin() + 1, factors.end(), factors[0],
                         [](const Expr& a, const Expr& b) { return node(Op::kMul, a, b); });
}

Expr combination(const Expr& a, std::int64_t a_scale, const Expr& b, std::int64_t b_scale) {
  Polynomial total;
  total.add(a, a_scale);
  total.add(b, b_scale);
  return total.expr();
}

Expr multiply(const Expr& a, const Expr& b) {
  if (const auto scale = a.as_integer()) return combination(b, *scale, 0, 0);
  if (const auto scale = b.as_integer()) return combination(a, *scale, 0, 0);
  const Polynomial left(a);
  const Polynomial right(b);
  if (may_wrap(a) || may_wrap(b) || left.terms.size() * right.terms.size() > kMostDistributedTerms) {
    return node(Op::kMul, a, b);
  }
  Polynomial total;
  total.add(a, right.constant);
  for (const Addend& y : right.terms) {
    total.add(y.product, wrapping_multiply_add(y.coefficient, left.constant, 0));
    for (const Addend& x : left.terms) {
      Exprs factors = factors_of(x.product);
      std::ranges::copy(factors_of(y.product), std::back_inserter(factors));
      total.add(product_of(std::move(factors)), wrapping_multiply_add(x.coefficient, y.coefficient, 0));
    }
  }
  return total.expr();
}

std::size_t count_divisions(const Polynomial& sum) {
  return static_cast<std::size_t>(std::ranges::count_if(sum.terms, [](const Addend& term) {
    return term.product->contains(Op::kFloorDiv) || term.product->contains(Op::kFloorMod);
  }));
}

// (x / c) * c + x % c becomes x. This is what makes a reshape vanish from an address.
std::optional<Polynomial> with_digits_rejoined(const Polynomial& sum) {
  const std::size_t divisions = count_divisions(sum);
  if (divisions < 2) return std::nullopt;
  for (const Addend& term : sum.terms) {
    if (!term.product->contains(Op::kFloorMod) || reads_memory(term.product)) continue;
    for (const Expr& factor : factors_of(term.product)) {
      if (factor.op() != Op::kFloorMod) continue;
      const Expr rest = without_factors(term.product, factor).value_or(1);
      Polynomial joined = sum;
      joined.add(term.product, -term.coefficient);
      joined.add(rest * factor[0], term.coefficient);
      joined.add(rest * factor[1] * floor_div(factor[0], factor[1]), -term.coefficient);
      if (count_divisions(joined) < divisions) return joined;
    }
  }
  return std::nullopt;
}

struct Division {
  Expr quotient;
  Expr remainder;
};

// Takes the exact multiples of `divisor` out of `dividend`. The remainder is not yet reduced to the divisor's range.
Division take_multiples(const Expr& dividend, const Expr& divisor) {
  const Polynomial whole(dividend);
  Polynomial quotient;
  if (const auto constant = divisor.as_integer()) {
    quotient.constant = floor_div(whole.constant, *constant);
    for (const Addend& term : whole.terms) {
      if (term.coefficient % *constant == 0) quotient.add(term.product, term.coefficient / *constant);
    }
    return {quotient.expr(), combination(dividend, 1, quotient.expr(), -*constant)};
  }
  const Addend leading = Polynomial(divisor).terms.front();
  Expr remainder = dividend;
  for (const Addend& term : whole.terms) {
    const std::optional<Expr> rest = without_factors(term.product, leading.product);
    if (!rest || term.coefficient % leading.coefficient != 0) continue;
    const Expr multiple = *rest * (term.coefficient / leading.coefficient);
    const Expr reduced = remainder - multiple * divisor;
    if (Polynomial(reduced).terms.size() >= Polynomial(remainder).terms.size()) continue;
    remainder = reduced;
    quotient.add(multiple, 1);
  }
  return {quotient.expr(), remainder};
}

bool is_below(const Expr& value, const Expr& limit) {
  return provably_at_most(0, value) && provably_at_most(value + 1, limit);
}

Division divide(const Expr& a, const Expr& b);

// (g * u + v) / (g * n) is u / n when v is below g. `factor` divides the divisor.
std::optional<Division> with_factor_cancelled(const Expr& dividend, const Expr& divisor, std::int64_t factor) {
  for (const Addend& term : Polynomial(dividend).terms) {
    const std::int64_t common = std::gcd(term.coefficient, factor);
    if (common == 1) continue;
    if (const auto [u, v] = take_multiples(dividend, common); is_below(v, common)) {
      const Division inner = divide(u, take_multiples(divisor, common).quotient);
      return Division{inner.quotient, inner.remainder * common + v};
    }
  }
  return std::nullopt;
}

std::int64_t constant_factor_of(const Expr& expr) {
  if (expr.op() != Op::kSum) return 1;
  return std::ranges::fold_left(expr->coefficients, expr->integer, std::gcd<std::int64_t, std::int64_t>);
}

Division divide(const Expr& a, const Expr& b) {
  if (b.is(1)) return {a, 0};
  if (b.is(0) || a.is(0)) return {0, 0};
  if (may_wrap(a) || b->is_data || b->bounds.min < 0) {
    return {node(Op::kFloorDiv, a, b), node(Op::kFloorMod, a, b)};
  }
  const auto [whole, x] = take_multiples(a, b);
  if (x.is(0) || is_below(x, b)) return {whole, x};
  if (x.op() == Op::kFloorDiv && x[1]->bounds.min >= 0 && (x[1].op() != Op::kConstant || b.op() != Op::kConstant)) {
    return {whole + floor_div(x[0], x[1] * b), node(Op::kFloorMod, x, b)};
  }
  const auto divisor = b.as_integer();
  if (!divisor) {
    // This keeps the channels of an index out of a division by open sizes.
    const auto cancelled = x->contains(Op::kAxis) ? with_factor_cancelled(x, b, constant_factor_of(b)) : std::nullopt;
    if (cancelled) return {whole + cancelled->quotient, cancelled->remainder};
    return {whole + node(Op::kFloorDiv, x, b), node(Op::kFloorMod, x, b)};
  }

  if (const std::int64_t low = floor_div(x->bounds.min, *divisor); low == floor_div(x->bounds.max, *divisor)) {
    return {whole + low, x - low * *divisor};
  }
  if (const auto cancelled = with_factor_cancelled(x, b, *divisor))
    return {whole + cancelled->quotient, cancelled->remainder};
  const Polynomial sum(x);
  // What pads a size to a multiple. Written so, it shows that the padded size is one.
  if (const Expr& atom = sum.terms[0].product;
      is_of_sizes(*x) && !x->is_data && atom.op() == Op::kFloorMod && x == -atom && atom[1] == b)
    return {whole + node(Op::kFloorDiv, x, b), ceil_div(atom[0], b) * b - atom[0]};
  if (sum.terms.size() == 1 && sum.terms[0].coefficient == 1) {
    const Expr& atom = sum.terms[0].product;
    const bool is_division = atom.op() == Op::kFloorDiv || atom.op() == Op::kFloorMod;
    const std::int64_t inner = is_division ? atom[1].as_integer().value_or(0) : 0;
    // Moving the constant into the inner dividend could make that overflow.
    const bool can_join = sum.constant == 0 || !atom->is_data;
    if (inner > 0 && atom.op() == Op::kFloorDiv && can_join && inner <= Interval{}.max / *divisor) {
      return {whole + floor_div(atom[0] + sum.constant * inner, inner * *divisor), node(Op::kFloorMod, x, b)};
    }
    if (inner > 0 && atom.op() == Op::kFloorMod && sum.constant == 0 && inner % *divisor == 0) {
      const Division digits = divide(atom[0], b);
      return {whole + floor_mod(digits.quotient, inner / *divisor), digits.remainder};
    }
  }
  return {whole + node(Op::kFloorDiv, x, b), node(Op::kFloorMod, x, b)};
}

bool provably_less(const Expr& a, const Expr& b) {
  if (a->bounds.max < b->bounds.min) return true;
  return a->bounds.max != Interval{}.max && !a->is_data && provably_at_most(a + 1, b);
}

std::optional<Expr> simplified(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::kAdd:
      return combination(a, 1, b, 1);
    case Op::kSub:
      return combination(a, 1, b, -1);
    case Op::kMul:
      return multiply(a, b);
    case Op::kDiv:
      if (!provably_at_most(0, a) || !provably_at_most(0, b)) break;
      [[fallthrough]];
    case Op::kFloorDiv:
      return divide(a, b).quotient;
    case Op::kFloorMod:
      return divide(a, b).remainder;
    case Op::kMin:
    case Op::kMax:
      if (provably_at_most(a, b)) return op == Op::kMin ? a : b;
      if (provably_at_most(b, a)) return op == Op::kMin ? b : a;
      return precedes(b, a) ? node(op, b, a) : node(op, a, b);
    case Op::kEq:
      if (a == b) return true;
      if (provably_less(a, b) || provably_less(b, a)) return false;
      break;
    case Op::kLt:
      if (provably_less(a, b)) return true;
      if (provably_at_most(b, a)) return false;
      break;
    case Op::kLe:
      if (provably_at_most(a, b)) return true;
      if (provably_less(b, a)) return false;
      break;
    default:
      break;
  }
  return std::nullopt;
}

Interval saturated(__int128 low, __int128 high, bool wraps) {
  const Interval all;
  if (wraps && (low < all.min || high > all.max)) return all;
  return {static_cast<std::int64_t>(std::clamp<__int128>(low, all.min, all.max)),
          static_cast<std::int64_t>(std::clamp<__int128>(high, all.min, all.max))};
}

Interval times(Interval a, Interval b, bool wraps) {
  const auto [low, high] =
      std::minmax({__int128{a.min} * b.min, __int128{a.min} * b.max, __int128{a.max} * b.min, __int128{a.max} * b.max});
  return saturated(low, high, wraps);
}

}  // namespace

Exprs factors_of(const Expr& product) {
  if (product.op() != Op::kMul) return {product};
  Exprs factors = factors_of(product[0]);
  factors.push_back(product[1]);
  return factors;
}

std::optional<Expr> without_factors(const Expr& product, const Expr& divisor) {
  Exprs factors = factors_of(product);
  for (const Expr& factor : factors_of(divisor)) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return product_of(std::move(factors));
}

void Polynomial::add(const Expr& expr, std::int64_t scale) {
  if (scale == 0) return;
  if (expr.op() == Op::kConstant || expr.op() == Op::kSum) {
    constant = wrapping_multiply_add(expr->integer, scale, constant);
    for (std::size_t i = 0; i < expr->operands.size(); ++i) {
      add(expr[i], wrapping_multiply_add(expr->coefficients[i], scale, 0));
    }
  } else if (const auto same = std::ranges::find(terms, expr, &Addend::product); same != terms.end()) {
    same->coefficient = wrapping_multiply_add(1, scale, same->coefficient);
    if (same->coefficient == 0) terms.erase(same);
  } else {
    terms.insert(std::ranges::upper_bound(terms, expr, precedes, &Addend::product), {expr, scale});
  }
}

Expr Polynomial::expr() const {
  if (terms.empty()) return constant;
  if (terms.size() == 1 && terms[0].coefficient == 1 && constant == 0) return terms[0].product;
  if (const auto joined = with_digits_rejoined(*this)) return joined->expr();
  ExprNode sum{.op = Op::kSum, .integer = constant};
  sum.operands.reserve(terms.size());
  sum.coefficients.reserve(terms.size());
  for (const Addend& term : terms) {
    sum.operands.push_back(term.product);
    sum.coefficients.push_back(term.coefficient);
  }
  return Expr(std::move(sum));
}

std::optional<Expr> simplify_index_operator(Op op, const Expr& a, const Expr& b) {
  constexpr int kSmallTree = 32;
  const bool has_sizes = a->contains(Op::kSize) || b->contains(Op::kSize);
  if (op == Op::kAdd || op == Op::kSub || (!has_sizes && a->tree_size < kSmallTree)) return simplified(op, a, b);
  // A direct-mapped memo. Every candidate of a search simplifies the same size expressions, and simplifying a division
  // revisits each nested one as often as it is shared.
  struct Answer {
    std::uint64_t question = 0;
    std::optional<Expr> simpler;
  };
  static thread_local std::vector<Answer> recent(1 << 13);
  const std::uint64_t question = a->hash * 0x9e3779b97f4a7c15 + std::rotl(b->hash, 29) + static_cast<std::uint64_t>(op);
  const std::size_t slot = question % recent.size();
  if (recent[slot].question != question) recent[slot] = {question, simplified(op, a, b)};
  return recent[slot].simpler;
}

bool has_large_terms(const ExprNode& sum, std::int64_t factor, std::int64_t offset) {
  return reaches(sum.integer, offset) ||
         std::ranges::any_of(sum.coefficients, [&](auto c) { return reaches(c, factor); });
}

bool is_data(const ExprNode& node) {
  // No real stride or offset is this large, and no shape raises one size to this power, so such arithmetic is data.
  constexpr std::int64_t kHugeFactor = std::int64_t{1} << 30;
  constexpr std::int64_t kHugeOffset = std::int64_t{1} << 61;
  constexpr std::ptrdiff_t kHighestPower = 4;
  const Exprs& operands = node.operands;
  if (node.op == Op::kAxis) return false;
  if (std::ranges::any_of(operands, [](const Expr& operand) { return operand->is_data; })) return true;
  switch (node.op) {
    case Op::kLoad:
    case Op::kRead:
    case Op::kVariable:
    case Op::kBitcast:
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return true;
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
    case Op::kNot:
      return node.type != DType::kBool;
    case Op::kSum:
      return has_large_terms(node, kHugeFactor, kHugeOffset);
    case Op::kFloorMod:
      return reaches(operands[1].as_integer().value_or(0), kHugeFactor);
    case Op::kMul:
      if (node.type != DType::kInt64) return false;
      return (operands[0]->contains(Op::kAxis) && operands[1]->contains(Op::kAxis)) ||
             (operands[0].op() == Op::kMul &&
              std::ranges::count(factors_of(operands[0]), operands[1]) >= kHighestPower);
    default:
      return false;
  }
}

Interval bounds_of(const ExprNode& node) {
  constexpr std::int64_t kLargestSize = std::int64_t{1} << 48;
  // Only data and size-free values can wrap. A size's upper bound is far above any size that occurs.
  const bool wraps = node.is_data || !node.contains(Op::kSize);
  const auto of = [&](std::size_t operand) { return node.operands[operand]->bounds; };
  const auto below = [](Interval limit) { return Interval{0, std::max<std::int64_t>(limit.max, 1) - 1}; };
  switch (node.op) {
    case Op::kConstant:
      return {node.integer, node.integer};
    case Op::kSize:
      return {0, kLargestSize};
    case Op::kAxis:
      return below(of(0));
    case Op::kChecked:
      return below(of(1));
    case Op::kCast:
      return node.operands[0].type() == DType::kBool ? Interval{0, 1} : Interval{};
    case Op::kSum: {
      __int128 low = node.integer;
      __int128 high = node.integer;
      for (std::size_t i = 0; i < node.operands.size(); ++i) {
        const Interval term = times(of(i), {node.coefficients[i], node.coefficients[i]}, wraps);
        low += term.min;
        high += term.max;
      }
      return saturated(low, high, wraps);
    }
    case Op::kMul:
      return times(of(0), of(1), wraps);
    case Op::kFloorDiv:
      if (of(1).min < 0) return {};
      if (of(1).min == of(1).max) return {floor_div(of(0).min, of(1).min), floor_div(of(0).max, of(1).min)};
      return {std::min<std::int64_t>(of(0).min, 0), std::max<std::int64_t>(of(0).max, 0)};
    case Op::kFloorMod:
      return of(1).min < 0 ? Interval{} : below(of(1));
    case Op::kMin:
      return {std::min(of(0).min, of(1).min), std::min(of(0).max, of(1).max)};
    case Op::kMax:
      return {std::max(of(0).min, of(1).min), std::max(of(0).max, of(1).max)};
    case Op::kSelect:
      return {std::min(of(1).min, of(2).min), std::max(of(1).max, of(2).max)};
    default:
      return {};
  }
}

bool provably_at_most(const Expr& a, const Expr& b) {
  if (a->bounds.max <= b->bounds.min || a == b) return true;
  if (a->bounds.min > b->bounds.max || a->is_data || b->is_data) return false;
  // Exporters write "to the end" as the largest integer, which a subtraction would overflow.
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  const auto is_huge = [](const Expr& x) { return x->bounds.min > kHuge || x->bounds.max < -kHuge; };
  return !is_huge(a) && !is_huge(b) && provably_non_negative(b - a);
}

std::optional<Expr> stride_along(const Expr& index, const Expr& axis) {
  Polynomial stride;
  for (const Addend& term : Polynomial(index).terms) {
    if (!depends_on(term.product, axis)) continue;
    const std::optional<Expr> rest = term.product == axis ? Expr(1) : without_factors(term.product, axis);
    if (!rest || depends_on(*rest, axis)) return std::nullopt;
    stride.add(*rest, term.coefficient);
  }
  return stride.expr();
}

}  // namespace tilewright
