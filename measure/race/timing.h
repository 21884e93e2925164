// Latencies of built libraries, and where they go.
#pragma once

#include <vector>

#include "measure/library.h"

namespace tilewright {

// The value that `share` of the samples do not exceed, interpolated. There is at least one sample.
double quantile(std::vector<double> samples, double share);

// One entry for each distinct kernel or routine, slowest first. Its time is the median of `runs` runs of the model.
std::vector<StepTime> kernel_times(const Library& library, const NamedArrays& inputs, int runs);

}  // namespace tilewright
