// Builds Loop steps, for Loop, Scan, the recurrent layers and SequenceMap.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

struct Iteration {
  Values carried;
  Tensors collected;
  Expr go_on = true;
  Values appended;  // Sequences. The loop gives, for each, the items of all its iterations.
};

// Gets the number of the iteration as a size. It is called again whenever the carried values change their shapes.
using LoopBody = std::function<Iteration(const Expr& iteration, const Values& carried)>;

// Gives the final loop-carried values, and the scan outputs stacked along a new first axis. The trip count `most` and
// the condition `start` may read data.
Iteration looped(const Node& node, const Expr& most, const Expr& start, const Values& initial, const LoopBody& body);

// The carried values, and then the collected ones.
Values outputs_of(Iteration results);

// Results of a body, each as a tensor of one rank.
Tensors tensors_among(const Node& node, std::span<const Value> values);

}  // namespace tilewright::frontend
