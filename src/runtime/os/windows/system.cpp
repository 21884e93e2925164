#include "runtime/os/system.h"

#include <windows.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "runtime/core/run_error.h"

namespace tilewright {

std::chrono::nanoseconds monotonic_time() {
  LARGE_INTEGER ticks{};
  LARGE_INTEGER per_second{};
  ::QueryPerformanceCounter(&ticks);
  ::QueryPerformanceFrequency(&per_second);
  const auto [seconds, rest] = std::lldiv(ticks.QuadPart, per_second.QuadPart);
  return std::chrono::seconds(seconds) + std::chrono::nanoseconds(rest * std::nano::den / per_second.QuadPart);
}

std::int64_t process_id() { return ::GetCurrentProcessId(); }

std::uint64_t entropy() {
  unsigned high = 0;
  unsigned low = 0;
  if (::rand_s(&high) != 0 || ::rand_s(&low) != 0)
    throw RunError("Windows gives no random numbers", RunFailure::kSystem);
  return std::uint64_t{high} << 32 | low;
}

// Only those of the process's own group of up to 64, which its threads never leave before Windows 11.
std::vector<int> allowed_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present);
  // The mask is empty once the program has put threads in several groups.
  if (GROUP_AFFINITY own{}; allowed == 0 && ::GetThreadGroupAffinity(::GetCurrentThread(), &own) != 0)
    allowed = own.Mask;
  std::vector<int> cores;
  for (int core = 0; core < std::numeric_limits<DWORD_PTR>::digits; ++core) {
    if ((allowed >> core & 1) != 0) cores.push_back(core);
  }
  return cores;
}

std::vector<int> big_cores() { return allowed_cores(); }

int available_threads() { return std::max(static_cast<int>(allowed_cores().size()), 1); }

std::array<std::int64_t, 3> cache_bytes_of(int core) {
  DWORD size = 0;
  ::GetLogicalProcessorInformation(nullptr, &size);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(size / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  std::array<std::int64_t, 3> bytes{};
  if (::GetLogicalProcessorInformation(parts.data(), &size) == 0) return bytes;
  for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part : parts) {
    if (part.Relationship != RelationCache || (part.ProcessorMask >> core & 1) == 0) continue;
    const CACHE_DESCRIPTOR& cache = part.Cache;
    if (cache.Type != CacheInstruction && cache.Level <= bytes.size()) bytes.at(cache.Level - 1) = cache.Size;
  }
  return bytes;
}

// A Windows that knows the tiles gives a thread room for them when it first uses one.
bool enable_tile_registers() {
  constexpr DWORD64 kTileConfigurationAndData = DWORD64{3} << 17;
  return (::GetEnabledXStateFeatures() & kTileConfigurationAndData) == kTileConfigurationAndData;
}

bool has_arm_capability(int /*word*/, int /*bit*/) { return false; }

}  // namespace tilewright
