// The changes that narrowing makes to one RunTask step.
#pragma once

#include <vector>

#include "graph/narrow/narrow.h"

namespace tilewright {

void set_arithmetic(const LayerArithmetic& layer, Step& step, Graph& graph);

// For each tensor: whether it is of floats, and only tasks make and read it. Its type is then the compiler's choice.
std::vector<bool> tensors_between_tasks(const Graph& graph);
// Whether a reader rounds its inputs so coarsely that bfloat16 loses it little, and whether that also saves it time.
bool tolerates_bfloat16(const Arithmetic& arithmetic);
bool tolerates_bfloat16(const Step& reader);
bool gains_from_bfloat16(const Step& reader, const TensorType& input);

// These make a task follow a tensor whose type has become bfloat16.
void store_bfloat16(Step& step);
void load_bfloat16(std::size_t input, Step& step);

// Gives a step another task of the same sizes.
void set_task(Task task, Step& step);

}  // namespace tilewright
