// Bare loops of the dot-product and tile instructions that kernels use, from which their peaks are measured.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/os/cpu_target.h"

namespace tilewright {

struct DotLoop {
  void (*run)(std::int64_t steps);  // At least one.
  std::int64_t multiply_adds_per_step;
};

// The widest that the target allows and this CPU can run, for a kind of factors in Peaks. Null if there is none.
const DotLoop* dot_loop_for(std::string_view factors, const CpuTarget& target);

}  // namespace tilewright
