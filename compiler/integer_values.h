// What a model computes from its integer inputs alone, such as lengths from a mask, worked out without running it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "frontend/tensors/tensor_files.h"
#include "graph/graph.h"
#include "graph/workload.h"
#include "measure/setting.h"

namespace tilewright {

struct IntegerValues {
  bool is_valid = true;  // No check on these values fails. The rest is what came before one that does.
  std::int64_t steps_passed = 0;
  SizeValues sizes;                                              // Of the inputs, and those bound from these values.
  std::map<std::pair<std::string, Dims>, OperandRanges> ranges;  // By the task's key and sizes, at its first use.

  OperandRanges ranges_for(const Workload& workload) const;
};

// Follows the small integer and bool tensors of an optimised graph. It enters no loop, and ignores float inputs.
// Of `sizes` it takes only those of the graph's inputs.
IntegerValues integer_values(const Graph& graph, const NamedArrays& inputs, const SizeValues& sizes);

// Generated integers are all 1, which a length may not be allowed to be. If the model refuses them, this gives each
// short integer input a value that follows from the inputs' extents, if it finds values that the model accepts.
// Returns whether it changed any.
bool choose_valid_lengths(const Graph& graph, NamedArrays& inputs, const SizeValues& sizes);

}  // namespace tilewright
