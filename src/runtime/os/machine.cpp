#include "runtime/os/machine.h"

#include <utility>

#include "runtime/os/cpu_features.h"
#include "runtime/os/system.h"

namespace tilewright {

#ifdef __aarch64__
namespace {

// Names the core that the caller runs on. Reading MIDR_EL1 is privileged, but Linux emulates it.
std::string arm_core_name() {
  std::uint64_t identity = 0;
  asm volatile("mrs %0, midr_el1" : "=r"(identity));
  constexpr std::uint64_t kArmLimited = 0x41;
  constexpr std::array<std::pair<std::uint64_t, std::string_view>, 14> kParts{{{0xd03, "cortex-a53"},
                                                                               {0xd04, "cortex-a35"},
                                                                               {0xd05, "cortex-a55"},
                                                                               {0xd07, "cortex-a57"},
                                                                               {0xd08, "cortex-a72"},
                                                                               {0xd09, "cortex-a73"},
                                                                               {0xd0a, "cortex-a75"},
                                                                               {0xd0b, "cortex-a76"},
                                                                               {0xd0c, "neoverse-n1"},
                                                                               {0xd0d, "cortex-a77"},
                                                                               {0xd40, "neoverse-v1"},
                                                                               {0xd41, "cortex-a78"},
                                                                               {0xd49, "neoverse-n2"},
                                                                               {0xd4f, "neoverse-v2"}}};
  for (const auto& [part, name] : kParts) {
    if ((identity >> 24 & 0xff) == kArmLimited && (identity >> 4 & 0xfff) == part) return std::string(name);
  }
  return "generic";
}

}  // namespace
#endif

Machine this_machine([[maybe_unused]] std::string x86_cpu) {
#ifdef __aarch64__
  Machine machine{"aarch64", arm_core_name(), {}, cache_bytes_of(big_cores().at(0))};
  const auto& features = kArmFeatures;
#else
  // Always the first core's caches, so that a target does not depend on where the process happens to run.
  Machine machine{"x86_64", x86_cpu == "generic" ? "x86-64" : std::move(x86_cpu), {}, cache_bytes_of(0)};
  const auto& features = kX86Features;
#endif
  for (const CpuFeature& feature : features) {
    if (cpu_has(feature.name)) machine.features.emplace_back(feature.name);
  }
  machine.threads = available_threads();
  return machine;
}

}  // namespace tilewright
