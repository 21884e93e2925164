#include "runtime/os/machine.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "runtime/core/run_error.h"
#include "runtime/os/cpu_features.h"
#include "runtime/os/system.h"
#include "runtime/os/thread_pool.h"

namespace tilewright {
namespace {

std::string core_folder(int core) { return message("/sys/devices/system/cpu/cpu", core, "/"); }

std::array<std::int64_t, 3> cache_bytes_of(int core) {
  std::array<std::int64_t, 3> bytes{};
  for (int index = 0;; ++index) {
    const std::string folder = message(core_folder(core), "cache/index", index, "/");
    const std::int64_t level = leading_number(read_system_file(folder + "level"));
    if (level == 0) return bytes;
    if (level > std::ssize(bytes) || read_system_file(folder + "type").starts_with("Instruction")) continue;
    bytes[level - 1] = leading_number(read_system_file(folder + "size")) << 10;
  }
}

#ifdef __aarch64__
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
#endif

}  // namespace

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

std::vector<int> allowed_cores() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

std::vector<int> strongest_of(const std::vector<int>& cores, const std::string& root) {
  std::vector<std::int64_t> capacities;
  for (const int core : cores)
    capacities.push_back(leading_number(read_system_file(root + core_folder(core) + "cpu_capacity")));
  std::vector<int> strongest;
  for (std::size_t i = 0; i < cores.size(); ++i) {
    // Some chips clock one big core higher than the rest.
    if (4 * capacities[i] >= 3 * std::ranges::max(capacities)) strongest.push_back(cores[i]);
  }
  return strongest;
}

std::vector<int> big_cores() {
#ifdef __aarch64__
  return strongest_of(allowed_cores());
#else
  return allowed_cores();
#endif
}

}  // namespace tilewright
