// Chooses one option for each layer, for the least time within an allowance of error. The rounding errors of different
// layers are independent, so their squares add up, as their times do.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tilewright {

struct LayerOption {
  double seconds = 0;
  double squared_error = 0;
};

// The first is the layer as it is, with no error.
using LayerOptions = std::vector<LayerOption>;
// For each layer, the position of its option.
using Picks = std::vector<std::size_t>;

// Takes the changes that gain most time for each unit of squared error, for as long as any fits.
Picks fastest_within(double allowance, std::span<const LayerOptions> layers);

LayerOption total_of(const Picks& picks, std::span<const LayerOptions> layers);

}  // namespace tilewright
