// Single operators, compiled for every target that this machine can run.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "link/kernel_runner.h"
#include "schedules/space/space.h"
#include "support/error.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Formula = std::function<Expr(const Expr&, const Expr&)>;

std::vector<CpuTarget> runnable_targets() {
  std::vector<CpuTarget> targets;
  for (const char* name : {"x86-64", "x86-64-v3", "x86-64-v4"}) {
    if (CpuTarget target = preset_target(name).value(); features_missing_on_host(target).empty())
      targets.push_back(std::move(target));
  }
  return targets;
}

// The formula on each element of x and the same of y.
Task task_of(const Formula& formula, const Array& x) {
  const TaskInput input{{x.type(), {x.size()}}};
  const Exprs i = axes_of(input.type.shape);
  return {.inputs = {input, input},
          .stages = {{input.type.shape, formula(load(x.type(), 0, i), load(x.type(), 1, i))}}};
}

Array compiled(const Formula& formula, const Array& x, const Array& y, const CpuTarget& target) {
  const Space space({.task = std::make_shared<Task>(task_of(formula, x)), .layouts = std::vector<Layout>(3)}, target);
  return run_kernel(space.lower(space.default_schedule()), target, std::array{x, y});
}

void expect_same_as_interpreter(const Formula& formula, const Array& x, const Array& y) {
  const Task task = task_of(formula, x);
  const Array expected = evaluate(task, std::array{x, y});
  for (const CpuTarget& target : runnable_targets()) {
    const Array actual = compiled(formula, x, y, target);
    for (std::int64_t i = 0; i < x.size(); ++i) {
      const bool is_same = is_float(actual.type())
                               ? actual.real_at(i) == expected.real_at(i) ||
                                     (std::isnan(actual.real_at(i)) && std::isnan(expected.real_at(i)))
                               : actual.integer_at(i) == expected.integer_at(i);
      ASSERT_TRUE(is_same) << task << "on " << target.cpu << " at " << x.real_at(i) << ", " << y.real_at(i) << " gives "
                           << actual.real_at(i) << ", not " << expected.real_at(i);
    }
  }
}

// A sweep over every exponent and both signs, the infinities and NaN included.
Array floats_of_every_size(std::uint32_t step) {
  std::vector<float> values{std::numeric_limits<float>::infinity(),
                            -std::numeric_limits<float>::infinity(),
                            0.5F,
                            1.5F,
                            2.5F,
                            -0.5F,
                            65520.0F};
  for (std::uint64_t bits = 0; bits <= 0xffffffff; bits += step)
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return Array::of(DType::kFloat32, {std::ssize(values)}, values);
}

TEST(Operators, PolynomialsAreWithinAFewRoundingsOfTheCLibrary) {
  struct Case {
    Expr (*formula)(const Expr&);
    double (*exact)(double);
  };
  const Array x = floats_of_every_size(20'011);
  for (const Case& test :
       std::vector<Case>{{exp, std::exp}, {erf, std::erf}, {tanh, std::tanh}, {sigmoid, [](double v) {
                                                                                 return 1 / (1 + std::exp(-v));
                                                                               }}}) {
    for (const CpuTarget& target : runnable_targets()) {
      const Array y = compiled([&](const Expr& value, const Expr&) { return test.formula(value); }, x, x, target);
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const double exact = static_cast<float>(test.exact(x.real_at(i)));
        const double got = y.real_at(i);
        // Far out, the limits are exact: GELU multiplies what erf leaves by x.
        const double allowed =
            std::abs(x.real_at(i)) > 200 ? 0 : 6e-7 * std::abs(exact) + std::numeric_limits<float>::min();
        ASSERT_TRUE(std::isnan(exact) ? std::isnan(got) : got == exact || std::abs(got - exact) <= allowed)
            << test.formula(load(DType::kFloat32, 0, {})) << " on " << target.cpu << " at " << x.real_at(i) << " gives "
            << got << ", not " << exact;
      }
    }
  }
}

TEST(Operators, RoundingAndHalfPrecisionAreExact) {
  const Array x = floats_of_every_size(0x11000);
  for (const Op op : {Op::kFloor, Op::kCeil, Op::kRound}) {
    expect_same_as_interpreter([&](const Expr& a, const Expr&) { return unary(op, a); }, x, x);
  }
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    expect_same_as_interpreter([&](const Expr& a, const Expr&) { return cast(DType::kFloat32, cast(half, a)); }, x, x);
  }
}

// Every pair of the values.
template <typename T>
std::pair<Array, Array> pairs_of(DType type, const std::vector<T>& values) {
  const Array x(type, {std::ssize(values) * std::ssize(values)});
  const Array y(type, x.dims());
  for (std::size_t i = 0; i < values.size() * values.size(); ++i) {
    x.elements<T>()[i] = values[i / values.size()];
    y.elements<T>()[i] = values[i % values.size()];
  }
  return {x, y};
}

TEST(Operators, MinimumAndMaximumPassOnNaN) {
  const auto [x, y] = pairs_of<float>(DType::kFloat32, {NAN, -INFINITY, -1, 0, 2, INFINITY});
  expect_same_as_interpreter([](const Expr& a, const Expr& b) { return max(a, b); }, x, y);
  expect_same_as_interpreter([](const Expr& a, const Expr& b) { return min(a, b); }, x, y);
  expect_same_as_interpreter([](const Expr& a, const Expr&) { return clamp(a, 0, 1); }, x, y);
}

TEST(Operators, IntegersNeverTrap) {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  for (const auto& [x, y] : {pairs_of<std::int64_t>(DType::kInt64, {kLeast, -7, -1, 0, 1, 3, 64, -(kLeast + 1)}),
                             pairs_of<std::int8_t>(DType::kInt8, {-128, -7, -1, 0, 1, 3, 8, 127}),
                             pairs_of<std::uint32_t>(DType::kUInt32, {0, 1, 3, 32, 0xffffffff})}) {
    for (const Op op : {Op::kDiv, Op::kFloorDiv, Op::kFloorMod, Op::kShiftLeft, Op::kShiftRight}) {
      expect_same_as_interpreter([&](const Expr& a, const Expr& b) { return binary(op, a, b); }, x, y);
    }
  }
}

TEST(Operators, ABadIndexIsAnErrorOnlyWhereItIsUsed) {
  const Array x = Array::of<std::int64_t>(DType::kInt64, {3}, {2, -5, 0});
  const auto lookup = [](const Expr& index) { return load(DType::kInt64, 1, {checked_index(index, 3)}); };
  expect_same_as_interpreter([&](const Expr& a, const Expr&) { return select(0 <= a, lookup(a), 9); }, x, x);
  EXPECT_THROW(compiled([&](const Expr& a, const Expr&) { return lookup(a); }, x, x, runnable_targets().back()),
               InputError);
}

}  // namespace
}  // namespace tilewright
