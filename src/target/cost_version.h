// Which records of a log can be compared with each other.
#pragma once

#include "support/version.h"
#include "target/target.h"

namespace tilewright {

// Raised when the emulator counts other cycles for the same instructions.
inline constexpr int kTimingModelVersion = 1;

// What a new record holds as its `generator`. It rises whenever costs on the target change their meaning.
inline int cost_version(const Target& target) {
  return kCodeGeneratorVersion + (target->has_exact_costs() ? kTimingModelVersion : 0);
}

}  // namespace tilewright
