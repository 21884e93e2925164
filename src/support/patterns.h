// Data on which faults show that smooth random floats hide.
#pragma once

#include <cstdint>

#include "support/array.h"
#include "support/random.h"

namespace tilewright {

// Each gives a changed copy of smooth, numeric data.

// As masks and counts are. Their sums are exact, and their comparisons tie.
Array as_zeros_and_ones(const Array& smooth, Rng& rng);

// Ever fewer elements stay along the last axis, so that windows and rows of any size come out empty somewhere.
Array made_sparse(const Array& smooth, Rng& rng);

// One element differs, as a sensor's mark for "no data" does.
Array with_outlier(const Array& smooth, double outlier, Rng& rng);

}  // namespace tilewright
