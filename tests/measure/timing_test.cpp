#include "measure/worker/timing.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/random.h"

namespace tilewright {
namespace {

constexpr std::int64_t kMillisecond = 1'000'000;

// A pretend machine, whose speed drifts by a third and on which some runs are disturbed.
class Machine {
 public:
  explicit Machine(std::uint64_t seed) : rng_(seed), clock_(rng_.uniform() * 100) {}

  TimedRun kernel(double milliseconds) {
    return [this, milliseconds] {
      clock_ += 0.01;
      const double disturbance = rng_.chance(0.15) ? 1 + rng_.uniform() : 1;
      return std::llround(milliseconds * kMillisecond * (1.2 + 0.2 * std::sin(clock_)) * disturbance *
                          (1 + 0.03 * rng_.uniform()));
    };
  }

  Timing compare(double candidate, double incumbent) {
    return time_beside(kernel(candidate)(), kernel(candidate), {kernel(incumbent)});
  }

 private:
  Rng rng_;
  double clock_;
};

int wins_in_200(double candidate) {
  int wins = 0;
  for (int seed = 0; seed < 200; ++seed) wins += Machine(seed).compare(candidate, 1).to_incumbent < 1 ? 1 : 0;
  return wins;
}

TEST(Timing, TellsFivePercentApartOnANoisyMachine) {
  EXPECT_GT(wins_in_200(0.95), 160);
  EXPECT_EQ(wins_in_200(1.05), 0);
  EXPECT_LT(wins_in_200(1), 30);
}

TEST(Timing, SpendsLittleOnAClearLoser) {
  for (const auto& [nanoseconds, expected_runs] : {std::pair{50 * kMillisecond, 0}, {kMillisecond, 1}}) {
    int runs = 0;
    const auto loser = [&] {
      ++runs;
      return 3 * nanoseconds;
    };
    EXPECT_DOUBLE_EQ(time_beside(3 * nanoseconds, loser, {[&] { return nanoseconds; }}).to_incumbent, 3);
    EXPECT_EQ(runs, expected_runs);
  }
}

TEST(Timing, ASliceEndsOnlyALongKernelThatLosesClearlyTwice) {
  const auto taking = [](std::vector<std::int64_t> milliseconds) {
    return [=, run = std::size_t{0}]() mutable { return milliseconds.at(run++) * kMillisecond; };
  };
  EXPECT_DOUBLE_EQ(time_slice(taking({400, 300}), 100 * kMillisecond).value_or(Timing{}).to_incumbent, 3);
  EXPECT_FALSE(time_slice(taking({400, 110}), 100 * kMillisecond));
  EXPECT_FALSE(time_slice(taking({150}), 100 * kMillisecond));
  EXPECT_FALSE(time_slice(taking({}), kMillisecond));
}

TEST(Timing, ALuckyStartDoesNotWin) {
  int runs = 0;
  const auto lucky = [&] { return ++runs <= 6 ? kMillisecond / 2 : 2 * kMillisecond; };
  EXPECT_DOUBLE_EQ(time_beside(kMillisecond / 2, lucky, {[] { return kMillisecond; }}).to_incumbent, 2);
}

TEST(Timing, AWinnerIsAlsoTimedBesideTheReference) {
  const auto taking = [](std::int64_t milliseconds) { return [=] { return milliseconds * kMillisecond; }; };
  const Timing timing = time_beside(kMillisecond, taking(1), {taking(2), taking(4)});
  EXPECT_DOUBLE_EQ(timing.to_incumbent, 0.5);
  EXPECT_DOUBLE_EQ(timing.to_reference, 0.25);
}

}  // namespace
}  // namespace tilewright
