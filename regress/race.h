// Races a new build against the baseline. They take turns, so a slow machine or a busy neighbour slows both alike.
#pragma once

#include <string>
#include <vector>

#include "cli/spelling.h"
#include "compiler/library.h"
#include "regress/judgement.h"

namespace tilewright {

struct Duellist {
  std::string path;
  NamedArrays inputs;  // The same values for both, by each library's own names.
};

struct Duel {
  Duellist baseline;
  Duellist candidate;
  int threads = 1;
  double threshold_percent = 0;
  Seconds longest;  // It ends sooner if the verdict is settled, and later if it has too few rounds.
  std::shared_ptr<Runner> workers;
};

struct DuelResult {
  TimeRatio ratio;
  std::int64_t rounds = 0;
  double baseline_seconds = 0;
  double candidate_seconds = 0;
};

DuelResult race_baseline(const Duel& duel);

// The latency of one library, measured as in a race.
double seconds_alone(const Library& library, const NamedArrays& inputs);

struct KernelLoss {
  std::string label;
  std::string node;
  double baseline_seconds = 0;  // Zero if the baseline has no such node.
  double candidate_seconds = 0;
};

// The candidate's kernels that account for most of what it loses, worst first.
std::vector<KernelLoss> find_losses(const Duel& duel);

}  // namespace tilewright
