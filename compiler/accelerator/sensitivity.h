// Measures how far rounding one tensor moves a model's outputs. It does so in a float32 build with a switch for each
// tensor, since building and emulating a model once for each layer would take hours.
#pragma once

#include "accelerator/partition/offload.h"
#include "compiler/accelerator/backend.h"

namespace tilewright {

// The squared relative error of the model's worst output, for each unit of a site's noise.
struct Sensitivity {
  double to_result = 0;    // Rounding a result disturbs all of its channels by as much.
  double to_operands = 0;  // Rounding the factors disturbs each channel in proportion to its size.
};

// For each site. They are means over the samples that rounding disturbs most.
std::vector<Sensitivity> sensitivities(const AcceleratorBackend& backend, std::span<const Site> sites,
                                       std::span<const NamedArrays> samples);

}  // namespace tilewright
