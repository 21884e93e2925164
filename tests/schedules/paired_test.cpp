// Paired steps add inputs to weights. Their accuracy must not depend on the scale of either.
#include <gtest/gtest.h>

#include <cmath>

#include "link/kernel_runner.h"
#include "schedules/space/space.h"
#include "target/targets.h"
#include "tests/schedules/properties.h"

namespace tilewright {
namespace {

constexpr std::int64_t kRows = 11;
constexpr std::int64_t kSteps = 1024;
constexpr std::int64_t kColumns = 40;

CpuTarget target_with(const std::string& cpu) {
  CpuTarget target = host_target(cpu);
  target.cpu = cpu;
  return target;
}

Space product_space(const CpuTarget& target, std::int64_t rows = kRows, std::int64_t columns = kColumns) {
  const Shape shape{rows, columns};
  const Exprs i = axes_of(shape);
  const Expr k = axis("r0", kSteps);
  const Task task{
      .inputs = {{{DType::kFloat32, {rows, kSteps}}}, {{DType::kFloat32, {kSteps, columns}}, true}},
      .stages = {{shape, sum({k}, load(DType::kFloat32, 0, {i[0], k}) * load(DType::kFloat32, 1, {k, i[1]}))}}};
  return {{.task = std::make_shared<Task>(task), .layouts = std::vector<Layout>(3), .may_mix = true}, target};
}

Schedule paired() { return {"paired", {{"tile.rows", 4}, {"tile.vectors", 2}}}; }

Array matrix(std::int64_t height, std::int64_t width, const std::function<double(std::int64_t, std::int64_t)>& at) {
  const Array array(DType::kFloat32, {height, width});
  for (std::int64_t i = 0; i < array.size(); ++i) array.set_real(i, at(i / width, i % width));
  return array;
}

Array product(const Array& x, const Array& w) {
  const CpuTarget target = target_with(kCpuWithEveryForm);
  return run_kernel(product_space(target).lower(paired()), target, std::array{x, w});
}

// Each element is judged by the size of its own terms, as a plain sum's rounding would be.
void expect_accurate(const Array& x, const Array& w) {
  const Array got = product(x, w);
  for (std::int64_t i = 0; i < got.size(); ++i) {
    double total = 0;
    double size = 0;
    for (std::int64_t k = 0; k < kSteps; ++k) {
      const double term = x.real_at(i / kColumns * kSteps + k) * w.real_at(k * kColumns + i % kColumns);
      total += term;
      size += std::abs(term);
    }
    ASSERT_NEAR(got.real_at(i), total, 5e-6 * size) << "element " << i;
  }
}

TEST(PairedSteps, AreAccurateAtAnyScaleOfRowsStepsAndColumns) {
  Rng rng(1);
  const auto scales = [&](std::int64_t count) {
    std::vector<double> all(count);
    for (double& scale : all) scale = std::pow(10, 16 * rng.uniform() - 8);
    return all;
  };
  for (const double least_input : {-1.0, 0.0}) {
    const std::vector<double> rows = scales(kRows);
    const std::vector<double> steps = scales(kSteps);
    const std::vector<double> columns = scales(kColumns);
    const auto input = [&](auto i, auto k) { return std::lerp(least_input, 1, rng.uniform()) * rows[i] * steps[k]; };
    const auto weight = [&](auto k, auto j) { return (2 * rng.uniform() - 1) / steps[k] * columns[j]; };
    const Array x = matrix(kRows, kSteps, input);
    expect_accurate(x, matrix(kSteps, kColumns, weight));
  }
}

TEST(PairedSteps, GiveExactZerosForARowOrAColumnOfZeros) {
  Rng rng(2);
  const Array x = matrix(kRows, kSteps, [&](auto i, auto) { return i == 3 ? 0 : rng.uniform(); });
  expect_accurate(x, matrix(kSteps, kColumns, [&](auto k, auto j) { return k == 5 || j == 7 ? 0 : rng.uniform(); }));
}

TEST(PairedSteps, KeepANanInItsOwnRow) {
  const Array x = matrix(kRows, kSteps, [](auto i, auto k) { return i == 2 && k == 7 ? NAN : 1; });
  const Array got = product(x, matrix(kSteps, kColumns, [](auto, auto) { return 1; }));
  for (std::int64_t i = 0; i < got.size(); ++i) EXPECT_EQ(std::isnan(got.real_at(i)), i / kColumns == 2) << i;
}

TEST(PairedSteps, GiveAnInfinityItsSignAndSurviveTheExtremesOfFloat) {
  Rng rng(3);
  const Array w =
      matrix(kSteps, kColumns, [&](auto, auto j) { return (j % 2 == 0 ? 1e-3 : -1e-3) * (1 + rng.uniform()); });
  const Array got = product(matrix(kRows, kSteps, [](auto i, auto k) { return i == 2 && k == 7 ? INFINITY : 1; }), w);
  for (std::int64_t j = 0; j < kColumns; ++j)
    EXPECT_EQ(got.real_at(2 * kColumns + j), j % 2 == 0 ? INFINITY : -INFINITY);
  expect_accurate(matrix(kRows, kSteps, [&](auto i, auto) { return (i == 4 ? 3e38 : 1e-33) * (rng.uniform() - 0.5); }),
                  w);
}

TEST(PairedSteps, AreTriedOnlyWhereAddersAreApartAndAreNeverTheDefault) {
  const Space zen = product_space(target_with(kCpuWithEveryForm), 256, 1024);
  EXPECT_EQ(zen.default_schedule().form, "direct");
  ASSERT_EQ(zen.other_forms().size(), 1U);
  EXPECT_EQ(zen.other_forms().front().form, "paired");

  const Space skylake = product_space(target_with("skylake"), 256, 1024);
  EXPECT_TRUE(skylake.other_forms().empty());
  EXPECT_NE(skylake.objection(paired()), std::nullopt);
}

}  // namespace
}  // namespace tilewright
