// Estimates what rounding does to one layer's result. *Noise* is a squared error relative to the result's mean square.
// It is zero where the calibration's spreads are not known.
#pragma once

#include "accelerator/partition/constants.h"
#include "quantise/spread.h"

namespace tilewright::accelerator {

const Spread& spread_of(const Lowering& lowering, TensorId id);

double rounding_noise(const Spread& spread, double step);

struct ProductRounding {
  double input_step = 0;
  double weight_steps = 127;     // Up to an output channel's largest weight.
  std::span<const float> gains;  // If the input is smoothed.
};

// From rounding both factors of the node that is being lowered. `weights` are the model's own.
double product_noise(const Lowering& lowering, const Layer& layer, const Weights& weights,
                     const ProductRounding& rounding);

}  // namespace tilewright::accelerator
