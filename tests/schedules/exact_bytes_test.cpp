// Sums of bytes stay exact at the ends of their range, in the forms that compute them another way.
#include <gtest/gtest.h>

#include "graph/interpreter.h"
#include "link/kernel_runner.h"
#include "schedules/space/space.h"
#include "support/random.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::int64_t kImages = 3;
constexpr std::int64_t kOutputSide = 4;
constexpr std::int64_t kFilters = 4;

struct Convolution {
  std::int64_t channels = kFilters;
  std::int64_t taps = 3;
  std::int64_t stride = 1;
  bool is_depthwise = false;

  std::int64_t side() const { return (kOutputSide - 1) * stride + taps; }
  std::int64_t depth() const { return is_depthwise ? 1 : channels; }

  Task task() const {
    const Shape shape{kImages, kFilters, kOutputSide, kOutputSide};
    const Exprs i = axes_of(shape);
    Exprs r{axis("r0", taps), axis("r1", taps)};
    const Expr c = is_depthwise ? Expr(0) : axis("r2", channels);
    const Expr x = load(DType::kUInt8, 0, {i[0], is_depthwise ? i[1] : c, i[2] * stride + r[0], i[3] * stride + r[1]});
    const Expr w = load(DType::kInt8, 1, {i[1], c, r[0], r[1]});
    if (!is_depthwise) r.push_back(c);
    return {.inputs = {{{DType::kUInt8, {kImages, channels, side(), side()}}},
                       {{DType::kInt8, {kFilters, depth(), taps, taps}}, true}},
            .stages = {{shape, sum(r, cast(DType::kInt32, x) * cast(DType::kInt32, w))}}};
  }

  // A target without VNNI, so that bytes are widened.
  Space space() const {
    return {{.task = std::make_shared<Task>(task()), .layouts = std::vector<Layout>(3)}, target()};
  }
  static CpuTarget target() { return preset_target("x86-64").value(); }
};

// The first slice gives the largest total, and the second, a chequerboard, the largest transform. Others are random.
Array extremes(DType type, const Dims& dims, double largest, double opposite) {
  Rng rng(1);
  const Array array(type, dims);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const std::int64_t slice = i / (array.size() / dims[0]);
    const bool is_black = (i % dims[3] + i / dims[3] % dims[2]) % 2 == 0;
    array.set_real(i, slice == 0 || (slice == 1 ? is_black : rng.chance(0.5)) ? largest : opposite);
  }
  return array;
}

void expect_exact(const Convolution& layer, const Schedule& schedule) {
  const std::vector inputs{extremes(DType::kUInt8, {kImages, layer.channels, layer.side(), layer.side()}, 255, 0),
                           extremes(DType::kInt8, {kFilters, layer.depth(), layer.taps, layer.taps}, -128, 127)};
  ASSERT_EQ(layer.space().objection(schedule), std::nullopt);
  const Array got = run_kernel(layer.space().lower(schedule), Convolution::target(), inputs);
  const Array wanted = evaluate(layer.task(), inputs, {});
  for (std::int64_t i = 0; i < wanted.size(); ++i)
    ASSERT_EQ(got.real_at(i), wanted.real_at(i)) << layer.channels << " channels, " << layer.taps << " taps, at " << i;
}

Schedule largest_winograd() { return {"winograd", {{"winograd.tile", 6}}}; }

// On both sides of where the patch has to shrink: from 4x4 to 3x4, then to 3x3.
TEST(ExactBytes, WinogradDoesNotOverflow) {
  for (const std::int64_t channels : {114, 116, 456, 458, 1826}) expect_exact({channels}, largest_winograd());
  expect_exact({.channels = 1826, .stride = 2}, largest_winograd());
  expect_exact({.channels = 64, .taps = 5, .stride = 2}, largest_winograd());
}

TEST(ExactBytes, WinogradWithItsInputsTransformedApart) {
  const Schedule unfused{"winograd", {{"unfused", 1}, {"parts.rows", 2}}};
  EXPECT_EQ(Convolution{}.space().lower(unfused).run.size(), 2U);
  for (const std::int64_t stride : {1, 2}) expect_exact({.channels = 38, .stride = stride}, unfused);
}

TEST(ExactBytes, WinogradRefusesWhatCouldOverflow) {
  EXPECT_NE(Convolution{.channels = 1828}.space().objection(largest_winograd()), std::nullopt);
  EXPECT_NE((Convolution{.channels = 8, .taps = 5}.space().objection(largest_winograd())), std::nullopt);
}

// Floats count exactly up to 514 products.
TEST(ExactBytes, DepthwiseWindowsOfAnySize) {
  for (const std::int64_t taps : {3, 22, 23, 41}) expect_exact({.taps = taps, .is_depthwise = true}, {"direct"});
}

}  // namespace
}  // namespace tilewright
