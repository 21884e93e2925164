// The CPU features that kernels may use. This table is all that knows their names, and how to detect each.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "runtime/os/system.h"

namespace tilewright {

struct CpuFeature {
  std::string_view name;  // As LLVM spells it.
  bool (*is_present)();   // On the machine that runs this.
  // A target's key in a log covers its features, so one that is added here would orphan the records of machines that
  // have it. Hence each release that adds some gives them the next edition, and builds also look for the target as
  // earlier editions described it.
  int edition = 1;
  int x86_level = 0;  // The first of x86-64-v2 to -v4 that has it, or 0.
};

#ifdef __x86_64__
#define X86_FEATURE(name, ...) {name, [] { return __builtin_cpu_supports(name) != 0; }, __VA_ARGS__}
#else
#define X86_FEATURE(name, ...) {name, [] { return false; }, __VA_ARGS__}
#endif

// Whether the CPU sets this bit of EDX in CPUID's leaf 7, and the system lets the process use tile registers.
bool has_amx_capability(int bit);

// Both lists are sorted.
inline constexpr auto kX86Features = std::to_array<CpuFeature>({
    {"amx-bf16", [] { return has_amx_capability(22); }, 2},
    {"amx-int8", [] { return has_amx_capability(25); }, 2},
    X86_FEATURE("avx", 1, 3),
    X86_FEATURE("avx2", 1, 3),
    X86_FEATURE("avx512bf16", 2),
    X86_FEATURE("avx512bw", 1, 4),
    X86_FEATURE("avx512dq", 1, 4),
    X86_FEATURE("avx512f", 1, 4),
    X86_FEATURE("avx512vl", 1, 4),
    X86_FEATURE("avx512vnni", 1),
    X86_FEATURE("avxvnni", 1),
    X86_FEATURE("bmi", 1, 3),
    X86_FEATURE("bmi2", 1, 3),
    X86_FEATURE("f16c", 1, 3),
    X86_FEATURE("fma", 1, 3),
    X86_FEATURE("sse4.2", 1, 2),
});
inline constexpr auto kArmFeatures = std::to_array<CpuFeature>({
    {"bf16", [] { return has_arm_capability(2, 14); }, 2},
    {"dotprod", [] { return has_arm_capability(1, 20); }},
    {"fullfp16", [] { return has_arm_capability(1, 9) && has_arm_capability(1, 10); }, 2},
    {"i8mm", [] { return has_arm_capability(2, 13); }, 2},
    {"neon", [] { return has_arm_capability(1, 1); }},
});

#undef X86_FEATURE

// Null for a name that neither list has.
const CpuFeature* find_cpu_feature(std::string_view name);
// False for such a name.
bool cpu_has(std::string_view name);

}  // namespace tilewright
