#include "search/kernels/budget.h"

#include <algorithm>
#include <cmath>

namespace tilewright {
namespace {

constexpr double kLeastHeadroom = 0.2;
constexpr std::size_t kRecentTrials = 24;
constexpr double kMomentum = 0.25;  // The share of its recent pace that a workload is expected to keep.

// Before the evidence, the gain left after n trials is taken to shrink as 1 / sqrt(n + kHeadStart).
constexpr double kFirstGain = 0.25;
constexpr double kHeadStart = 3;

// Tuning stops when this many trials are unlikely to gain one percent.
constexpr double kPatience = 400;

double prior_scale(const Prospect& prospect) { return kFirstGain * prospect.headroom * prospect.cost; }
double age_of(const Prospect& prospect) {
  return static_cast<double>(prospect.history.size() + prospect.under_way) + kHeadStart;
}

}  // namespace

void Roofline::observe(double operations, double bytes, double cost) {
  if (cost <= 0) return;
  operations_per_unit_ = std::max(operations_per_unit_, operations / cost);
  bytes_per_unit_ = std::max(bytes_per_unit_, bytes / cost);
}

double Roofline::headroom(double operations, double bytes, double cost) const {
  if (cost <= 0) return 1;
  const double floor = std::max(operations / operations_per_unit_, bytes / bytes_per_unit_);
  return std::clamp(1 - floor / cost, kLeastHeadroom, 1.0);
}

double expected_gain(const Prospect& prospect) {
  const std::span<const double> recent = prospect.history.last(std::min(prospect.history.size(), kRecentTrials + 1));
  const double pace = recent.empty() ? 0 : (1 - recent.back() / recent.front()) / kRecentTrials;
  return prior_scale(prospect) / std::pow(age_of(prospect), 1.5) + kMomentum * pace * prospect.cost;
}

std::int64_t trials_until(const Prospect& prospect, double least_gain) {
  if (expected_gain(prospect) <= least_gain) return 0;
  const double age = std::pow(prior_scale(prospect) / least_gain, 1 / 1.5);
  return std::llround(std::max(age - age_of(prospect), kRecentTrials / 2.0));
}

double least_useful_gain(double cost) { return 0.01 * cost / kPatience; }

}  // namespace tilewright
