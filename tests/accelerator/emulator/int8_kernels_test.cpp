// The engine uses only the quickest kernels of the machine that runs the tests, so the others are checked here.
#include "accelerator/emulator/int8_kernels.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/random.h"

namespace tilewright::emulator {
namespace {

// A third are at the ends of the range, where sums of narrow products would saturate.
template <typename T>
std::vector<T> random_values(Rng& rng, std::size_t count) {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): elements are numbers, whose sign must be kept.
  constexpr std::int64_t kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
  std::vector<T> values(count);
  for (T& value : values)
    value = static_cast<T>(rng.chance(0.33) ? (rng.chance(0.5) ? kLeast : kMost) : rng.between(kLeast, kMost));
  return values;
}

TEST(Int8Kernels, MultiplyExactlyAndWriteOnlyTheirColumns) {
  for (const Int8Kernels& kernels : usable_int8_kernels()) {
    Rng rng{1};
    for (int trial = 0; trial < 200; ++trial) {
      const auto a = random_values<std::int8_t>(rng, 1024), weights = random_values<std::int8_t>(rng, kTile * kTile);
      auto actual = random_values<std::int32_t>(rng, 1024), expected = actual;
      const Int8Product product{
          {a.data(), rng.between(0, 40)}, weights.data(), {actual.data(), rng.between(0, 40)}, rng.between(1, 20),
          rng.between(1, kTile),          rng.chance(0.5)};
      for (std::int64_t i = 0; i < product.rows; ++i) {
        for (std::int64_t j = 0; j < product.columns; ++j) {
          std::int32_t& sum = expected[i * product.sums.pitch + j];
          std::int64_t exact = product.adds ? sum : 0;
          for (std::int64_t k = 0; k < kTile; ++k) exact += product.a[i][k] * weights[k * kTile + j];
          sum = static_cast<std::int32_t>(exact);
        }
      }
      kernels.multiply(product);
      ASSERT_EQ(actual, expected) << kernels.name << ", trial " << trial;
    }
  }
}

TEST(Int8Kernels, RequantiseWithOneRounding) {
  constexpr std::array kScales{0.5F, -0.25F, 1e-7F, 1.0F, 0.0371F, 0.0F, INFINITY, NAN};
  for (const Int8Kernels& kernels : usable_int8_kernels()) {
    Rng rng{2};
    for (int trial = 0; trial < 200; ++trial) {
      auto sums = random_values<std::int32_t>(rng, 3 * kTile);
      for (std::int32_t& sum : sums) sum >>= rng.between(0, 31);
      std::array<ColumnScale, kTile> scales;
      for (ColumnScale& scale : scales)
        scale = {kScales[rng.below(kScales.size())], rng.chance(0.2)
                                                         ? sums[&scale - scales.data()] / -2
                                                         : static_cast<std::int32_t>(rng.between(-128, 127))};
      const std::int8_t lowest = rng.chance(0.5) ? 0 : -128;
      std::vector<std::int8_t> values(sums.size());
      kernels.requantise({{sums.data(), kTile}, scales.data(), {values.data(), kTile}, 3, lowest});
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const float product = static_cast<float>(sums[i]) * scales[i % kTile].scale;
        const double rounded = std::isnan(product) ? 0 : std::nearbyint(product);
        ASSERT_EQ(values[i], std::clamp<double>(rounded + scales[i % kTile].zero_point, lowest, 127))
            << kernels.name << ", trial " << trial << ", element " << i;
      }
    }
  }
}

}  // namespace
}  // namespace tilewright::emulator
