// Hardware facts as data. Schedules and the code generator know a machine only through these.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright {

struct CpuTarget {
  std::string triple;                 // As LLVM spells it, such as "x86_64-unknown-linux-gnu".
  std::string cpu;                    // As LLVM spells it, such as "znver4" or "x86-64-v3".
  std::vector<std::string> features;  // Sorted, as LLVM spells them. Code uses these and no others.
  int vector_bytes = 16;
  int vector_registers = 16;
  std::int64_t l1_bytes = 32 << 10;  // For each core.
  std::int64_t l2_bytes = 512 << 10;
  std::int64_t l3_bytes = 8 << 20;  // Shared.
  int threads = 1;

  bool operator==(const CpuTarget&) const = default;
};

}  // namespace tilewright
