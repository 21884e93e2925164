#include "runtime/routines/draws.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/os/system.h"
#include "support/random.h"

namespace tilewright {
namespace {

// Asked for anew at each draw, so there is no state that a fork could copy.
std::uint64_t entropy() {
  constexpr int kWithoutBlocking = 1;  // GRND_NONBLOCK. glibc 2.17 has neither that nor getrandom().
  std::uint64_t bits = 0;
  if (syscall(SYS_getrandom, &bits, sizeof bits, kWithoutBlocking) == sizeof bits) return bits;
  // An old kernel, or a sandbox that forbids the call.
  return Rng(getpid()).next() ^ monotonic_time().count();
}

}  // namespace

std::uint64_t Draws::next_seed(Seeding seeding, std::uint64_t given) {
  if (always_repeats_) seeding = Seeding::kRepeating;
  const std::uint64_t count = seeding == Seeding::kRepeating ? in_run_ : in_session_;
  ++in_run_;
  ++in_session_;
  return Rng(seeding == Seeding::kFresh ? entropy() : given).next() ^ Rng(~count).next();
}

}  // namespace tilewright
