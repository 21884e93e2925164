// What a target can do in one instruction, at its full vector width.
#pragma once

#include "runtime/os/cpu_target.h"

namespace tilewright {

struct InstructionSet {
  explicit InstructionSet(const CpuTarget& target);

  bool rounds = false;
  bool fuses_multiply_add = false;
  bool adds_beside_multiplying = false;  // Float additions have pipes of their own, as many as multiply-adds have.
  bool converts_float16 = false;
  bool dots_bytes = false;  // Four unsigned bytes times four signed ones, summed in 32 bits.
  // Only signed times signed, so that each `dots_bytes` takes a correction. A register tile sums those apart.
  bool signs_both_bytes = false;
  bool multiplies_by_lane = false;  // So one load of four numbers does the work of four broadcasts.
  bool dots_shorts = false;         // Two signed 16-bit numbers times two more, summed in 32 bits.
};

}  // namespace tilewright
