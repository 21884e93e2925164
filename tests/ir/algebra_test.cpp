#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "ir/rewrite.h"
#include "ir/stage.h"
#include "support/random.h"

namespace tilewright {
namespace {

// The size n, and the axes i < 12, j < 5, k < n and t < min(4, n - k).
using Point = std::array<std::int64_t, 5>;

// An expression, and the same formula in plain integers.
struct Formula {
  Expr expr;
  std::function<std::int64_t(const Point&)> value;
};

Exprs symbols() {
  const Expr n = size_symbol("n");
  const Expr k = axis("k", n);
  return {n, axis("i", 12), axis("j", 5), k, axis("t", min(4, n - k))};
}

std::int64_t rounded_down(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

Formula random_formula(int depth, Rng& rng) {
  if (depth == 0) {
    const std::size_t symbol = rng.below(6);
    const std::int64_t constant = rng.between(-6, 12);
    if (symbol == 5) return {constant, [=](const Point&) { return constant; }};
    return {symbols()[symbol], [=](const Point& at) { return at[symbol]; }};
  }
  const Formula a = random_formula(depth - 1, rng);
  const Formula b = random_formula(static_cast<int>(rng.below(depth)), rng);
  const std::int64_t c = rng.pick(std::array{2, 3, 4, 5, 6, 12, 60});
  const Formula divisor = rng.chance(0.7) ? Formula{c, [=](const Point&) { return c; }}
                                          : Formula{symbols()[0], [](const Point& at) { return at[0]; }};
  const auto both = [&](const Expr& expr, const Formula& second, auto operation) {
    return Formula{expr, [=](const Point& at) -> std::int64_t { return operation(a.value(at), second.value(at)); }};
  };
  switch (rng.below(10)) {
    case 0:
    case 1:
      return both(a.expr + b.expr, b, std::plus{});
    case 2:
      return both(a.expr - b.expr, b, std::minus{});
    case 3:
      return both(a.expr * divisor.expr, divisor, std::multiplies{});
    case 4:
      return both(floor_div(a.expr, divisor.expr), divisor, rounded_down);
    case 5:
      return both(floor_mod(a.expr, divisor.expr), divisor, [](auto x, auto y) { return x - y * rounded_down(x, y); });
    case 6:
      return both(min(a.expr, b.expr), b, [](auto x, auto y) { return std::min(x, y); });
    case 7:
      return both(max(a.expr, b.expr), b, [](auto x, auto y) { return std::max(x, y); });
    case 8:
      return both(select(a.expr < b.expr, 1, 0), b, std::less{});
    default:
      return both(a.expr / divisor.expr, divisor, std::divides{});
  }
}

TEST(Algebra, SimplifyingKeepsTheValue) {
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) {
    Rng rng(seed);
    const Formula formula = random_formula(4, rng);
    for (int sample = 0; sample < 4; ++sample) {
      const std::int64_t n = rng.between(1, 9);
      const std::int64_t k = rng.between(0, n - 1);
      const Point at{n, rng.between(0, 11), rng.between(0, 4), k, rng.between(0, std::min<std::int64_t>(4, n - k) - 1)};
      const Expr value =
          substitute(formula.expr, {{"n", at[0]}, {"i", at[1]}, {"j", at[2]}, {"k", at[3]}, {"t", at[4]}});
      ASSERT_EQ(value.as_integer(), formula.value(at))
          << "seed " << seed << ": " << formula.expr << " at " << testing::PrintToString(at);
      ASSERT_TRUE(formula.expr->bounds.min <= formula.value(at) && formula.value(at) <= formula.expr->bounds.max)
          << formula.expr;
    }
  }
}

TEST(Algebra, AReshapeVanishesFromAnAddress) {
  for (const Shape& shape : {Shape{6, 12, 32}, Shape{size_symbol("batch"), size_symbol("length"), 384}}) {
    const Expr position = axis("p", product(shape));
    EXPECT_EQ(flatten_index(unflatten_index(position, shape), shape), position);
    const Exprs axes = axes_of(shape);
    EXPECT_EQ(unflatten_index(flatten_index(axes, shape), shape), axes);
  }
}

TEST(Algebra, EqualSizesCompareEqual) {
  const Expr n = size_symbol("n");
  const Expr m = size_symbol("m");
  EXPECT_EQ(floor_div(n * m * 384, m * n * 32), Expr(12));
  EXPECT_EQ(floor_div(floor_div(n - 1, 2), 2) + 1, floor_div(n + 3, 4));
  EXPECT_EQ((n + 1) * (m + 2), m * n + 2 + m + n * 2);
  EXPECT_EQ(min(n, Interval{}.max), n);
}

TEST(Algebra, LoadedValuesMayWrap) {
  const Expr x = load(DType::kInt64, 0, {});
  EXPECT_NE(floor_div(x * 4, 4), x);
  EXPECT_EQ((x < x + 1).op(), Op::kLt);
}

}  // namespace
}  // namespace tilewright
