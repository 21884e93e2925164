// From the rounds of a race to a verdict.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tilewright {

enum class SpeedVerdict : std::uint8_t { kNew, kFaster, kSame, kSlower, kInconclusive };
std::string_view name_of(SpeedVerdict verdict);

// One build's time over another's, with a confidence interval.
struct TimeRatio {
  static constexpr double kConfidence = 0.99;
  static constexpr int kLeastRounds = 8;  // With fewer, the interval is unbounded.

  double median = 1;
  double low = 1;
  double high = 1;
};

// The interval is the sign test's, so it assumes nothing about the noise but that the rounds are independent.
TimeRatio estimate_ratio(std::span<const double> rounds);

// Slower or faster needs a median beyond the threshold, and the whole interval beyond half of it. The same needs the
// whole interval within the threshold.
SpeedVerdict judge(const TimeRatio& ratio, double threshold_percent);

// Whether the interval holds neither threshold, so that more rounds would hardly change the verdict.
bool is_settled(const TimeRatio& ratio, double threshold_percent);

}  // namespace tilewright
