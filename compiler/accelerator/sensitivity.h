// Measures how far rounding one tensor moves a model's outputs. It does so in a float32 build with a switch for each
// tensor, since building and emulating a model once for each layer would take hours.
#pragma once

#include "accelerator/partition/offload.h"
#include "compiler/accelerator/backend.h"

namespace tilewright {

// For each site, the squared relative error of the worst output when that site's result alone is rounded to its step.
// It is the mean over the samples that rounding disturbs most.
std::vector<double> errors_of_rounding(const AcceleratorBackend& backend, std::span<const Site> sites,
                                       std::span<const NamedArrays> samples);

}  // namespace tilewright
