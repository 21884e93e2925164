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

// The mean of each channel of a tensor, if calibration has found them.
std::vector<float> means_of(const Lowering& lowering, TensorId input, std::int64_t channels);

// The scales of a constant that the model dequantises, along its axis of output channels. None if it is plain float.
// Refuses scales that the hardware cannot represent, unless requantising is allowed. There are `count` channels, which
// the layer takes in groups of `group`.
std::vector<float> given_scales(const Lowering& lowering, TensorId weights, int axis, std::int64_t count,
                                std::int64_t group);

// Adds weights, bias and scales to a draft whose shape and input are set.
void add_weights(Lowering& lowering, Draft& draft, const Weights& weights, const Quantisation& input,
                 const std::optional<Affine>& fused);

}  // namespace tilewright::accelerator
