// How often to run a candidate. A machine's speed drifts, so a candidate alternates with the incumbent and only their
// ratio counts. Most candidates lose, so they get more runs only while they might still win.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "measure/worker/protocol.h"

namespace tilewright {

// Runs once, and returns the nanoseconds that took.
using TimedRun = std::function<std::int64_t()>;

// The mean of the faster half. Other programs only ever slow a run down.
double undisturbed_time(std::vector<std::int64_t> nanoseconds);

// `first_run` is the time of the run that checked the candidate.
Timing time_alone(std::int64_t first_run, const TimedRun& candidate);

// Judges a long kernel by a part of its work, whose time `slice` scales up to the whole. Empty unless it is a clear
// loser.
std::optional<Timing> time_slice(const TimedRun& slice, std::int64_t incumbent_nanoseconds);

struct Rivals {
  TimedRun incumbent;
  TimedRun reference;  // Empty if it is the incumbent.
};

Timing time_beside(std::int64_t first_run, const TimedRun& candidate, const Rivals& rivals);

// A candidate's time as a share of the reference's, given the incumbent's share. Multiplying ratios from one incumbent
// to the next would add up their luck, so a winner's own ratio to the reference corrects the product, as far as it can
// without changing the order.
double relative_time_of(const Timing& timing, double incumbent);

}  // namespace tilewright
