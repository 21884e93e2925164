// A chain is a task of several layers, whose kernel takes them through the cache together, a band of rows at a time.
#pragma once

#include <optional>

#include "graph/task.h"

namespace tilewright {

// The constant factor of a stage's contraction, if it has one.
std::optional<Expr> weights_of(const Stage& stage, const Task& task);

// Whether a layer with weights feeds a matrix product or a normalisation within the task.
bool is_chain(const Task& task);

}  // namespace tilewright
