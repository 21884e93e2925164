// What one more trial on a workload is likely to take off the whole model's cost.
#pragma once

#include <cstdint>
#include <span>

namespace tilewright {

// The best rates that any kernel has reached, which stand in for the machine's limits.
class Roofline {
 public:
  void observe(double operations, double bytes, double cost);
  // The share of a kernel's time that it might still lose. Never zero, since no roofline is that sure.
  double headroom(double operations, double bytes, double cost) const;

 private:
  double operations_per_unit_ = 1e-9;
  double bytes_per_unit_ = 1e-9;
};

struct Prospect {
  double cost = 0;  // Of all its uses in one run of the model, with the best schedule so far.
  double headroom = 1;
  std::span<const double> history;  // The best time after each of its trials.
  std::size_t under_way = 0;        // Trials that have begun, and are not in that yet.
};

// In the unit of the cost. It falls as trials are spent, and rises again when they bring progress.
double expected_gain(const Prospect& prospect);

// How many trials without progress it takes for the expected gain to fall below `least_gain`.
std::int64_t trials_until(const Prospect& prospect, double least_gain);

// The gain below which a trial no longer pays, for a model of this `cost`.
double least_useful_gain(double cost);

}  // namespace tilewright
