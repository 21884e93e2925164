// Builds Branch steps, for If and for case splits.
#pragma once

#include <optional>
#include <span>

#include "frontend/operators/control/containers.h"

namespace tilewright::frontend {

// One way through a branch, lowered into a block that is not yet in the graph.
struct Arm {
  Block block;
  Values results;
};

// The one element of a bool tensor, resolved.
Expr condition_of(const Node& node, const Tensor& tensor);

// For each result, the outline that covers it in all arms, whatever its ranks. None if there is no such.
std::optional<Outlines> joined_outlines(const Node& node, std::span<const Arm> arms);

// Takes the arms' steps, and gives the results of the first arm whose condition holds, or else those of the last.
Values branched(const Node& node, std::span<const Tensor> conditions, std::span<Arm> arms, const Outlines& outlines);

}  // namespace tilewright::frontend
