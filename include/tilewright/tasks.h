// A model's tasks, and what the log has for each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright {

enum class Coverage {
  kTuned,     // The log has a record of this very task on this very target.
  kBorrowed,  // The schedule was tuned for something like it.
  kDefault,
};

struct TaskInfo {
  std::string label;     // As "Conv+Relu 1x64x56x56".
  std::string workload;  // Identifies the task with its layouts and sizes.
  std::string node;      // The heaviest of its first use.
  std::int64_t count = 0;
  double operations = 0;  // Of one use.
  Coverage coverage = Coverage::kDefault;
  std::string schedule;
  std::string reason;                  // Where the schedule comes from, or why the log has none.
  std::string arithmetic = "float32";  // Or the one that an error budget has given it, as "int16".
};

using Tasks = std::vector<TaskInfo>;  // In order of first use.

}  // namespace tilewright
