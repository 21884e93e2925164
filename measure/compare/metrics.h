// How far a narrowed model's outputs are from the float32 model's.
#pragma once

#include <span>

#include "support/budget.h"
#include "support/named_arrays.h"

namespace tilewright {

// Each element is the outputs on one sample. The metric is not kCommand. An output that changes its shape, or has a NaN
// or an infinity in another place, is infinitely wrong. Under kRelL2 and kCosine, an output that is not of floats
// counts by the share of its elements that differ.
double error_of(Metric metric, std::span<const NamedArrays> actual, std::span<const NamedArrays> expected);

// The square of the relative L2 error of each output on one sample.
std::vector<double> squared_errors(const NamedArrays& actual, const NamedArrays& expected);

}  // namespace tilewright
