// What --worker stands for.
#pragma once

#include "cli/options.h"
#include "measure/runner.h"

namespace tilewright {

inline constexpr std::int64_t kMostWorkers = 256;

// The options with their workers started, if they name any. It waits for the first, whose machine is the host from then
// on. News of them is printed as notes, unless `base` takes it.
SharedOptions with_workers(SharedOptions options, std::optional<RunnerOptions> base = std::nullopt);

// Of the machine that the model runs on.
int cores_at_hand(const SharedOptions& options);
Peaks peaks_at_hand(const Target& target, const SharedOptions& options);

}  // namespace tilewright
