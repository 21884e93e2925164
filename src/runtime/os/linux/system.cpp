#include "runtime/os/system.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "runtime/os/linux/system_files.h"
#include "support/random.h"

namespace tilewright {

std::chrono::nanoseconds monotonic_time() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

std::int64_t process_id() { return ::getpid(); }

std::uint64_t entropy() {
  constexpr int kWithoutBlocking = 1;  // GRND_NONBLOCK. glibc 2.17 has neither that nor getrandom().
  std::uint64_t bits = 0;
  if (::syscall(SYS_getrandom, &bits, sizeof bits, kWithoutBlocking) == sizeof bits) return bits;
  // An old kernel, or a sandbox that forbids the call.
  return Rng(process_id()).next() ^ monotonic_time().count();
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

std::vector<int> big_cores() {
#ifdef __aarch64__
  return strongest_of(allowed_cores());
#else
  return allowed_cores();
#endif
}

int available_threads() {
  const std::vector<int> allowed = allowed_cores();
  const auto cores = static_cast<int>(allowed.empty() ? ::sysconf(_SC_NPROCESSORS_ONLN) : std::ssize(allowed));
  return std::min(cores, cgroup_cores().value_or(cores));
}

// Without Linux's permission, the first instruction on a tile ends the process. Linux refuses before 5.16, and when a
// thread's signal stack is too small for the tiles. A permission holds for all threads, and for good.
bool enable_tile_registers() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

bool has_arm_capability([[maybe_unused]] int word, [[maybe_unused]] int bit) {
#ifdef __aarch64__
  return (::getauxval(word == 1 ? AT_HWCAP : AT_HWCAP2) >> bit & 1) != 0;
#else
  return false;
#endif
}

}  // namespace tilewright
