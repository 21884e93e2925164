#include "runtime/routines/draws.h"

#include "runtime/os/system.h"
#include "support/random.h"

namespace tilewright {

std::uint64_t Draws::next_seed(Seeding seeding, std::uint64_t given) {
  if (always_repeats_) seeding = Seeding::kRepeating;
  const std::uint64_t count = seeding == Seeding::kRepeating ? in_run_ : in_session_;
  ++in_run_;
  ++in_session_;
  return Rng(seeding == Seeding::kFresh ? entropy() : given).next() ^ Rng(~count).next();
}

}  // namespace tilewright
