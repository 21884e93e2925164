// Races builds of a whole model, for the tuner and for the nightly job.
//
// The builds take turns, so a slow machine or a busy neighbour slows all alike. Each round gives one ratio of two
// builds' times, and the verdict comes from the median of those ratios and its confidence interval.
#pragma once

#include <functional>
#include <limits>

#include "measure/library.h"
#include "measure/race/judgement.h"
#include "tilewright/options.h"

namespace tilewright {

struct Entrant {
  // Called in each round. If it loads the library anew, luck in where its memory lands counts as noise, not as speed.
  std::function<Library()> load;
  std::vector<NamedArrays> input_sets;  // One run is a call with each.
};

// Whether a turn has a run that times each step, besides those that time the whole or instead of them.
enum class StepTiming : std::uint8_t { kNone, kAlso, kInstead };

// A race ends early once the fastest entrant's verdicts are settled.
struct RaceOptions {
  double threshold_percent = 0;  // The least difference that matters.
  Seconds longest{0};
  std::size_t least_rounds = TimeRatio::kLeastRounds;
  std::size_t most_rounds = std::numeric_limits<std::size_t>::max();
  Seconds overtime{0};  // Past both limits, while a verdict is not settled.
  int turns_per_round = 1;
  StepTiming steps = StepTiming::kNone;
};

struct RaceTimes {
  std::vector<double> rounds;   // The seconds of its fastest run in each, until it fell far behind and dropped out.
  std::vector<StepTime> steps;  // Those of each input set in turn, if they were timed.
  // The first entrant's median, times this one's ratio to it. So these can be compared, whichever rounds they cover.
  double seconds = 0;

  TimeRatio over(const RaceTimes& other) const;
};

// Gives the times of each entrant. The first never drops out.
std::vector<RaceTimes> race(const std::vector<Entrant>& entrants, const RaceOptions& options);

// The position of the fastest, or of the first among equals.
std::size_t winner_of(const std::vector<RaceTimes>& times);

}  // namespace tilewright
