// What a machine says of its own hardware. The tuner makes a target of this, whether the machine is its own or a
// worker's.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/system.h"

namespace tilewright {

struct Machine {
  std::string architecture;  // "x86_64" or "aarch64".
  std::string cpu;           // As LLVM spells it.
  std::vector<std::string> features;
  std::array<std::int64_t, 3> cache_bytes{};  // By level. Zero where the system does not say.
  int threads = 1;

  bool operator==(const Machine&) const = default;
};

// `x86_cpu` is LLVM's name for this CPU. An Arm core tells its own, so call this on a big one.
Machine this_machine(std::string x86_cpu);

}  // namespace tilewright
