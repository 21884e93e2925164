// What calibration can do for a layer of 8 bits.
//
// Smoothing divides the inputs' outlying channels, which would otherwise set every row's step, and multiplies their
// weights instead. Bias correction adds the mean of what rounding the weights takes from each sum.
#pragma once

#include <optional>

#include "graph/narrow/narrow.h"

namespace tilewright {

// What a task's weights multiply, in the middle of any window, as a stage of rows by channels. Nothing if the task has
// no weights, or if its channels meet only some of them.
std::optional<Stage> weighted_inputs(const Task& task);

// `task` is a copy of the step's. Both get new constant inputs.
void use_statistics(const ChannelStatistics& statistics, Task& task, Step& step, Graph& graph);

}  // namespace tilewright
