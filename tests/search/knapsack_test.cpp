#include "search/arithmetic/knapsack.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/random.h"

namespace tilewright {
namespace {

double least_seconds(std::span<const LayerOptions> layers, double allowance) {
  if (layers.empty()) return 0;
  double least = INFINITY;
  for (const LayerOption& option : layers.front()) {
    if (option.squared_error > allowance) continue;
    least = std::min(least, option.seconds + least_seconds(layers.subspan(1), allowance - option.squared_error));
  }
  return least;
}

// A greedy choice can lose what one change would have gained, and no more.
TEST(Knapsack, KeepsItsAllowanceAndIsCloseToAnExhaustiveSearch) {
  for (int seed = 0; seed < 200; ++seed) {
    Rng rng(seed);
    std::vector<LayerOptions> layers(7);
    for (LayerOptions& options : layers) {
      options = {{1}};
      for (int i = 0; i < 3; ++i) options.push_back({0.3 + 0.8 * rng.uniform(), std::pow(100, -rng.uniform())});
    }
    const double allowance = 2 * rng.uniform();
    const LayerOption total = total_of(fastest_within(allowance, layers), layers);
    EXPECT_LE(total.squared_error, allowance) << "seed " << seed;
    EXPECT_LE(total.seconds, least_seconds(layers, allowance) + 0.7) << "seed " << seed;
  }
}

TEST(Knapsack, SpendsTheErrorWhereItBuysMostTime) {
  const std::vector<LayerOptions> layers{{{10}, {5, 1}, {2, 100}}, {{10}, {5, 50}}, {{10}, {5, 1}, {2, 10}}};
  EXPECT_EQ(fastest_within(0, layers), (Picks{0, 0, 0}));
  EXPECT_EQ(fastest_within(2, layers), (Picks{1, 0, 1}));
  EXPECT_EQ(fastest_within(61, layers), (Picks{1, 1, 2}));
  EXPECT_EQ(fastest_within(INFINITY, layers), (Picks{2, 1, 2}));
}

TEST(Knapsack, NeverTakesWhatIsSlowerOrInfinitelyWrong) {
  const std::vector<LayerOptions> layers{{{10}, {11, 1e-9}}, {{10}, {1, INFINITY}}};
  EXPECT_EQ(fastest_within(INFINITY, layers), (Picks{0, 0}));
}

}  // namespace
}  // namespace tilewright
