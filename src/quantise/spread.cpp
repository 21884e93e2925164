#include "quantise/spread.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tilewright {
namespace {

constexpr double kLeastRows = 256;

// A channel that is seldom active, such as one for a class that the samples lack, has not shown its range. Its peak is
// then far above its root mean square, and is raised by as much as that ratio passes a normal distribution's.
double likely_peak(double peak, double power) {
  constexpr double kNormalCrest = 4;
  return peak * std::max(peak / std::sqrt(power) / kNormalCrest, 1.0);
}

}  // namespace

void SpreadObserver::add(const Array& tensor, int channel_axis) {
  const Dims& dims = tensor.dims();
  const std::size_t channels = channel_axis < 0 ? 1 : dims[channel_axis];
  const std::size_t inner = element_count({dims.begin() + channel_axis + 1, dims.end()});
  squares_.resize(channels);
  peaks_.resize(channels);
  std::vector<float> row_peaks(inner);
  for (std::span<const float> rest = tensor.elements<float>(); !rest.empty();) {
    std::ranges::fill(row_peaks, 0);
    for (std::size_t channel = 0; channel < channels; ++channel, rest = rest.subspan(inner)) {
      double squares = 0;
      float peak = 0;
      std::int64_t nonzero = 0;
      for (std::size_t row = 0; row < inner; ++row) {
        const float magnitude = std::isfinite(rest[row]) ? std::abs(rest[row]) : 0;
        squares += double{magnitude} * magnitude;
        peak = std::max(peak, magnitude);
        nonzero += static_cast<std::int64_t>(magnitude > 0);
        row_peaks[row] = std::max(row_peaks[row], magnitude);
      }
      squares_[channel] += squares;
      peaks_[channel] = std::max(peaks_[channel], peak);
      nonzero_count_ += static_cast<double>(nonzero);
    }
    for (const double peak : row_peaks) row_peak_squares_ += peak * peak;
    row_count_ += static_cast<double>(inner);
  }
}

Spread SpreadObserver::spread() const {
  if (row_count_ == 0) return {};
  const auto channels = static_cast<double>(squares_.size());
  Spread spread{.nonzero_share = nonzero_count_ / row_count_ / channels,
                .peak = std::ranges::max(peaks_),
                .row_peak_power = row_peak_squares_ / row_count_};
  for (const auto& [squares, peak] : std::views::zip(squares_, peaks_)) {
    const double power = squares / row_count_;
    const bool is_known = power > 0 && row_count_ >= kLeastRows;
    spread.power += power / channels;
    spread.channel_powers.push_back(static_cast<float>(power));
    spread.channel_peaks.push_back(static_cast<float>(is_known ? likely_peak(peak, power) : spread.peak));
  }
  return spread;
}

}  // namespace tilewright
