// Quantises and packs a layer's weights.
#pragma once

#include <functional>

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// Channels are counted over all groups.
struct Weights {
  // Indexed by the output channel, and the row of the layer's weight matrix.
  std::function<float(std::int64_t channel, std::int64_t row)> at;
  std::vector<float> scales;       // For each channel, if the model gives them.
  std::vector<double> bias;        // May be empty.
  std::vector<float> input_means;  // For each input channel, if known. They allow bias correction.
};

// The channel of the input that a row of an output channel's weights multiplies.
std::int64_t input_channel(const Layer& layer, const emulator::Hardware& hardware, std::int64_t channel,
                           std::int64_t row);

// The mean of each channel of the input of the node that is being lowered, if calibration has found them.
std::vector<float> means_of(const Lowering& lowering, std::int64_t channels);

// The scales of a constant that the model dequantises, along its axis of output channels. None if it is plain float.
// Refuses scales that the hardware cannot represent, unless requantising is allowed. There are `count` channels, which
// the layer takes in groups of `group`.
std::vector<float> given_scales(const Lowering& lowering, TensorId weights, int axis, std::int64_t count,
                                std::int64_t group);

// Adds weights, bias and scales to a draft whose shape and input are set.
void add_weights(Lowering& lowering, Draft& draft, const Weights& given, const Quantisation& input,
                 const std::optional<Affine>& fused);

// The steps of a low half in one of the high half, which adaptive rounding may miss by nearly a whole step.
inline constexpr float kLowWeightSteps = 127;

// Weights for a layer whose sums the CPU scales (see wide.h). The lists have a number for each channel.
struct WideWeights {
  std::uint64_t high = 0;
  std::uint64_t low = 0;      // Zero unless they are split.
  std::vector<float> scales;  // Of the high half.
  std::vector<float> totals;  // The sum of its weights, in those steps.
  std::vector<float> biases;
};
WideWeights add_wide_weights(Lowering& lowering, Layer& layer, const Weights& weights, bool splits);

}  // namespace tilewright::accelerator
