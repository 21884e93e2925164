// Moves the difficulty of rounding from a product's inputs to its weights, channel by channel.
#pragma once

#include <span>
#include <vector>

namespace tilewright {

// By how much to divide each channel's inputs and multiply its weights, given the largest magnitudes of both. Empty if
// that would gain little. No gain is below 1, so a channel that the samples left quiet cannot swamp the others later.
std::vector<float> smoothing_gains(std::span<const float> input_peaks, std::span<const float> weight_peaks);

}  // namespace tilewright
