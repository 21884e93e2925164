// The reference for tasks and whole graphs (see ir/interpreter.h). Every tensor is row-major: layouts play no part.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/task.h"
#include "support/array.h"

namespace tilewright {

// `sizes` holds the task's own, s0, s1, ...
Array evaluate(const Task& task, std::span<const Array> inputs, const SizeValues& sizes = {});

// The output's elements at the given row-major positions, as a tensor of rank 1, for the cost of those alone.
Array evaluate_elements(const Task& task, std::span<const Array> inputs, const SizeValues& sizes,
                        std::span<const std::int64_t> positions);

struct GraphResults {
  std::vector<Array> outputs;
  SizeValues sizes;  // The last value of each size, those that depend on data included.
};

// Sees each tensor as a step makes it.
using TensorObserver = std::function<void(const Step& step, TensorId id, const Array& value)>;

// Runs a graph, before or after `optimise`, on one array for each of its inputs. Throws InputError if they do not fit.
GraphResults evaluate(const Graph& graph, std::span<const Array> inputs, const TensorObserver& observe = {});

}  // namespace tilewright
