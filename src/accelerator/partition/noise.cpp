#include "accelerator/partition/noise.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr std::int64_t kSampledChannels = 32;

// Rounding errors are spread evenly over a step.
double error_power(double step) { return step * step / 12; }

}  // namespace

const Spread& spread_of(const Lowering& lowering, TensorId id) {
  static const Spread unknown;
  const auto found = lowering.options.spreads.find(lowering.network.graph()[id].name);
  return found != lowering.options.spreads.end() ? found->second : unknown;
}

double rounding_noise(const Spread& spread, double step) {
  return spread.power > 0 ? error_power(step) * spread.nonzero_share / spread.power : 0;
}

// The terms of a sum are taken to be independent, so their powers add up, and so do those of their errors.
double product_noise(const Lowering& lowering, const Layer& layer, const Weights& weights,
                     const ProductRounding& rounding) {
  const Spread& spread = spread_of(lowering, lowering.node().inputs[0]);
  if (spread.power == 0) return 0;
  const std::int64_t rows = layer.rows.taps * layer.columns.taps * layer.depth(lowering.hardware);
  const std::int64_t channels = layer.groups * layer.outputs;
  const auto of_input = [](std::span<const float> values, std::int64_t input, double otherwise) {
    return input < std::ssize(values) ? values[input] : otherwise;
  };
  double total = 0;
  double count = 0;
  for (std::int64_t channel = 0; channel < channels; channel += ceil_div(channels, kSampledChannels)) {
    double signal = 0;
    double from_inputs = 0;
    double variance = 0;  // Of the rounded inputs. The bias makes up for their means.
    double largest = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      const double weight = weights.at(channel, row);
      if (weight == 0) continue;
      const std::int64_t input = input_channel(layer, lowering.hardware, channel, row);
      const double gain = of_input(rounding.gains, input, 1);
      const double power = spread.channel_powers.size() > 1 ? of_input(spread.channel_powers, input, 0) : spread.power;
      signal += weight * weight * power;
      from_inputs += weight * weight * error_power(rounding.input_step * gain) * spread.nonzero_share;
      variance += std::max(power - std::pow(of_input(weights.input_means, input, 0), 2), 0.0) / (gain * gain);
      largest = std::max(largest, std::abs(weight * gain));
    }
    if (!(signal > 0)) continue;
    total += std::min((from_inputs + variance * error_power(largest / rounding.weight_steps)) / signal, 1.0);
    ++count;
  }
  return total / std::max(count, 1.0);
}

}  // namespace tilewright::accelerator
