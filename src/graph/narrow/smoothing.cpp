#include "graph/narrow/smoothing.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tilewright {
namespace {

// Each factor's step follows its largest channel, and its rounding errors meet all channels of the other.
double rounding_noise(std::span<const float> inputs, std::span<const float> weights, std::span<const float> gains) {
  double largest_input = 0;
  double largest_weight = 0;
  double all_inputs = 0;
  double all_weights = 0;
  for (const auto& [input, weight, gain] : std::views::zip(inputs, weights, gains)) {
    const double x = std::pow(double{input} / gain, 2);
    const double w = std::pow(double{weight} * gain, 2);
    largest_input = std::max(largest_input, x);
    largest_weight = std::max(largest_weight, w);
    all_inputs += x;
    all_weights += w;
  }
  return largest_input * all_weights + largest_weight * all_inputs;
}

}  // namespace

std::vector<float> smoothing_gains(std::span<const float> input_peaks, std::span<const float> weight_peaks) {
  constexpr double kWorthAMultiplication = 0.6;
  constexpr float kLargestGain = 64;
  std::vector<float> ratios;
  for (const auto& [input, weight] : std::views::zip(input_peaks, weight_peaks))
    ratios.push_back(input > 0 && weight > 0 && std::isfinite(input / weight) ? std::sqrt(input / weight) : 0);
  std::vector<float> live(std::from_range, ratios | std::views::filter([](float ratio) { return ratio > 0; }));
  if (live.empty()) return {};
  const auto median = live.begin() + std::ssize(live) / 2;
  std::ranges::nth_element(live, median);
  for (float& ratio : ratios) ratio = std::clamp(ratio / *median, 1.0F, kLargestGain);
  const double before = rounding_noise(input_peaks, weight_peaks, std::vector<float>(ratios.size(), 1));
  return rounding_noise(input_peaks, weight_peaks, ratios) < kWorthAMultiplication * before ? ratios
                                                                                            : std::vector<float>{};
}

}  // namespace tilewright
