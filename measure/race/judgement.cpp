#include "measure/race/judgement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "support/error.h"

namespace tilewright {

std::string_view name_of(SpeedVerdict verdict) {
  static constexpr std::array kNames{"new", "faster", "same", "slower", "inconclusive"};
  return kNames[static_cast<std::size_t>(verdict)];
}

TimeRatio estimate_ratio(std::span<const double> rounds) {
  check(!rounds.empty(), "a race has a round");
  std::vector<double> sorted(rounds.begin(), rounds.end());
  std::ranges::sort(sorted);
  const std::size_t count = sorted.size();
  const double median = std::sqrt(sorted[(count - 1) / 2] * sorted[count / 2]);
  if (count < TimeRatio::kLeastRounds) return {median, 0, INFINITY};
  // The chance that exactly k rounds lie below the true median.
  const auto chance = [n = static_cast<double>(count)](double k) {
    return std::exp(std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1) - n * std::log(2));
  };
  std::size_t outside = 0;
  for (double tail = chance(0) + chance(1); 2 * tail <= 1 - TimeRatio::kConfidence;) tail += chance(++outside + 1);
  return {median, sorted[outside], sorted[count - 1 - outside]};
}

SpeedVerdict judge(const TimeRatio& ratio, double threshold_percent) {
  const double limit = 1 + threshold_percent / 100;
  const double half_limit = 1 + threshold_percent / 200;
  if (ratio.median > limit && ratio.low > half_limit) return SpeedVerdict::kSlower;
  if (ratio.median < 1 / limit && ratio.high < 1 / half_limit) return SpeedVerdict::kFaster;
  return ratio.low >= 1 / limit && ratio.high <= limit ? SpeedVerdict::kSame : SpeedVerdict::kInconclusive;
}

bool is_settled(const TimeRatio& ratio, double threshold_percent) {
  const double limit = 1 + threshold_percent / 100;
  const auto holds = [&](double value) { return ratio.low <= value && value <= ratio.high; };
  return !holds(limit) && !holds(1 / limit);
}

}  // namespace tilewright
