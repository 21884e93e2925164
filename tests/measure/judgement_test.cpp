#include "measure/race/judgement.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "support/random.h"

namespace tilewright {
namespace {

// The ranks are those of the sign test's tables, for a two-sided level of 1%.
TEST(Judgement, TheIntervalIsTheSignTests) {
  for (const auto& [count, rank] : {std::pair{8, 1}, {11, 1}, {12, 2}, {16, 3}, {32, 9}, {100, 37}}) {
    std::vector<double> rounds(count);
    std::iota(rounds.rbegin(), rounds.rend(), 1);
    const TimeRatio ratio = estimate_ratio(rounds);
    EXPECT_EQ(ratio.low, rank) << count;
    EXPECT_EQ(ratio.high, count + 1 - rank) << count;
  }
}

TEST(Judgement, Verdicts) {
  EXPECT_EQ(judge({1.10, 1.04, 1.2}, 5), SpeedVerdict::kSlower);
  EXPECT_EQ(judge({1.10, 1.01, 1.2}, 5), SpeedVerdict::kInconclusive);
  EXPECT_EQ(judge({1.04, 1.03, 1.045}, 5), SpeedVerdict::kSame);
  EXPECT_EQ(judge({1.00, 0.90, 1.01}, 5), SpeedVerdict::kInconclusive);
  EXPECT_EQ(judge({0.90, 0.80, 0.96}, 5), SpeedVerdict::kFaster);
}

TEST(Judgement, OutliersNeitherRaiseAnAlarmNorHideASlowdown) {
  Rng rng(4);
  const auto night = [&](double truth) {
    std::vector<double> rounds(64);
    for (double& round : rounds) {
      const double disturbance = !rng.chance(0.3) ? 1 : rng.chance(0.5) ? 2 : 0.5;
      round = truth * disturbance * (0.95 + 0.1 * rng.uniform());
    }
    return judge(estimate_ratio(rounds), 5);
  };
  for (int k = 0; k < 100; ++k) {
    EXPECT_NE(night(1.0), SpeedVerdict::kSlower);
    EXPECT_EQ(night(1.1), SpeedVerdict::kSlower);
  }
}

}  // namespace
}  // namespace tilewright
