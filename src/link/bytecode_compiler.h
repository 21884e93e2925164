// Turns a graph of tasks into the bytecode that a library runs, and decides where each tensor lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "link/kernel_set.h"
#include "runtime/core/bytecode.h"

namespace tilewright {

// Puts bytes among the library's weights, and returns their offset. The cold ones (see Buffer) come last.
using StoreWeights = std::function<std::int64_t(std::span<const std::byte>, bool is_cold)>;

enum class Packing : std::uint8_t {
  kAtBuild,  // Unless the model's own constants are much smaller than what a kernel reads.
  kAtLoad,   // So that variants, which each pack them in their own way, can share those constants.
};

// Fills in everything but `about`. Weights are packed and stored one kernel at a time, in order of first use.
bytecode::Program compile_bytecode(const Graph& graph, KernelSet& kernels, const StoreWeights& store, Packing packing);

}  // namespace tilewright
