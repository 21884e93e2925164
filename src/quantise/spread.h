// How a tensor's values are spread on sample inputs, from which the errors of rounding it are estimated.
#pragma once

#include <vector>

#include "support/array.h"

namespace tilewright {

// A power is a mean square. NaNs and infinities count as zeros.
struct Spread {
  double power = 0;
  double nonzero_share = 0;  // Zeros are not moved by rounding.
  double peak = 0;           // The largest magnitude.
  // Only with an axis of channels. A row is one value of each channel.
  double row_peak_power = 0;
  std::vector<float> channel_powers;
  std::vector<float> channel_peaks;  // What each may reach on other inputs, which is more than it has reached.
};

class SpreadObserver {
 public:
  // `channel_axis` is negative if there is none.
  void add(const Array& tensor, int channel_axis);

  Spread spread() const;

 private:
  double nonzero_count_ = 0;
  double row_count_ = 0;
  double row_peak_squares_ = 0;
  std::vector<double> squares_;  // For each channel, like the next.
  std::vector<float> peaks_;
};

}  // namespace tilewright
