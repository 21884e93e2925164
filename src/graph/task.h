// A task is a fused group of stages that becomes one kernel. It has no names, no weight values and no layouts, so
// equal layers of any model are the same task.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/arithmetic.h"
#include "ir/stage.h"

namespace tilewright {

// What the passes have decided about a tensor's memory. It enters the keys of the tasks that read the tensor.
enum class Keeping : std::uint8_t {
  kAsUsual,
  kPacked,          // Weights that stay in their own width, in one layout for every schedule and every size.
  kPackedForBytes,  // The same, and the model allows their products to round the other factor to 8 bits.
  kInPlace,         // A cache, which may share its memory with the output that continues it.
};

inline bool is_packed(Keeping keeping) { return keeping == Keeping::kPacked || keeping == Keeping::kPackedForBytes; }

struct TaskInput {
  TensorType type;
  bool is_constant = false;
  Keeping keeping = Keeping::kAsUsual;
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
