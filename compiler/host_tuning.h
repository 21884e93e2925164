// Tunes an accelerator's layers, and then the CPU beside it, from one budget and into one log.
#pragma once

#include "compiler/backend.h"
#include "search/tuner.h"

namespace tilewright {

// As `tune`, which is all that it does for a backend that has no host. The layers' share of the trials is settled
// beforehand, so their schedules do not depend on any measured time.
TuneResult tune_with_host(const Backend& backend, const Testbed& testbed, const Log& log, const TuneOptions& options,
                          const SearchContext& context);

}  // namespace tilewright
