// Turns a graph of tasks into the plan that a library runs, and decides where each tensor lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "link/kernel_set.h"
#include "runtime/core/plan.h"

namespace tilewright {

// Puts bytes among the library's weights, and returns their offset. The cold ones (see Buffer) come last.
using StoreWeights = std::function<std::int64_t(std::span<const std::byte>, bool is_cold)>;

// Fills all of the plan but `about`. Weights are packed and stored as the plan comes to need them, one kernel's at a
// time.
plan::Plan make_plan(const Graph& graph, KernelSet& kernels, const StoreWeights& store);

}  // namespace tilewright
