// A task is a fused group of stages that becomes one kernel. It has no names, no weight values and no layouts, so
// equal layers of any model are the same task.
#pragma once

#include <string>
#include <vector>

#include "graph/arithmetic.h"
#include "ir/stage.h"

namespace tilewright {

struct TaskInput {
  TensorType type;
  bool is_constant = false;
};

// Loads number the inputs first and then the stages. The last stage is the output.
struct Task {
  std::vector<TaskInput> inputs;
  std::vector<Stage> stages;
  Exprs sizes;  // The symbols s0, s1, ...
  const Arithmetic* arithmetic = &kFloat32Arithmetic;

  TensorType output() const { return stages.back().type(); }
  // Whether the build can compute a value: it needs no size, and loads only constant inputs.
  bool is_constant(const Expr& value) const;
};

// Sixteen hexadecimal digits that stand for what the task computes. Logs store them, so they may never change.
std::string task_key(const Task& task);

std::ostream& operator<<(std::ostream& out, const Task& task);

}  // namespace tilewright
