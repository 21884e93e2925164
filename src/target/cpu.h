// CPUs as targets.
#pragma once

#include "runtime/os/machine.h"
#include "target/target.h"

namespace tilewright {

inline constexpr std::string_view kCpuBackend = "cpu";
inline constexpr int kMostThreads = 1024;

// Null if the target is of another kind. It lasts as long as `target`.
const CpuTarget* cpu_of(const Target& target);

std::string architecture_of(const CpuTarget& target);  // As "x86_64".
bool is_arm(const CpuTarget& target);

CpuTarget target_of(const Machine& machine);
// This machine, with a thread for each core that the process may use. `cpu_name` is `host_cpu_name()`.
CpuTarget host_target(std::string cpu_name);

// What the target's code needs and a machine lacks. It runs there only if that is nothing.
std::vector<std::string> features_missing_on(const Machine& machine, const CpuTarget& target);
std::vector<std::string> features_missing_on_host(const CpuTarget& target);

// A preset has one thread.
std::optional<CpuTarget> preset_target(std::string_view name);

}  // namespace tilewright
