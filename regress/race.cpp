#include "regress/race.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>

#include "cli/timing.h"
#include "regress/blame.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTurnsPerRound = 4;
constexpr std::size_t kFirstLook = 16;

// Long enough to outlast the other library's spinning threads, and to find the caches warm.
constexpr Seconds kTurn{0.005};

// Interference only ever adds time, so the shortest run of a turn is the one that says most about the code.
double take_turn(const Library& library, const NamedArrays& inputs) {
  const double first = library.time(inputs).front();
  const int runs = static_cast<int>(std::clamp(kTurn.count() / first, 1.0, 1e4));
  return std::min(first, std::ranges::min(library.time(inputs, runs)));
}

// Each round loads both anew, in alternating order, so that luck in where memory lands counts as noise and not as
// speed.
std::array<double, 2> run_round(const Duel& duel, std::size_t round) {
  const std::size_t first = round % 2;
  std::array order{&duel.baseline, &duel.candidate};
  std::swap(order[0], order[first]);
  const std::array libraries{Library::load(order[0]->path, duel.threads, duel.workers),
                             Library::load(order[1]->path, duel.threads, duel.workers)};
  std::array<double, 2> seconds{INFINITY, INFINITY};
  for (int turn = 0; turn < 2 * kTurnsPerRound; ++turn) {
    double& best = seconds[(first + turn) % 2];
    best = std::min(best, take_turn(libraries[turn % 2], order[turn % 2]->inputs));
  }
  return seconds;
}

// Keeps each step's shortest time. The steps of two runs are the same, since their inputs are.
void keep_shortest(std::vector<StepTime>& best, const std::vector<StepTime>& steps) {
  if (best.empty()) best = steps;
  for (std::size_t k = 0; k < std::min(best.size(), steps.size()); ++k) {
    best[k].seconds = std::min(best[k].seconds, steps[k].seconds);
  }
}

}  // namespace

DuelResult race_baseline(const Duel& duel) {
  const Clock::time_point start = Clock::now();
  std::vector<double> baseline;
  std::vector<double> candidate;
  std::vector<double> ratios;
  const auto is_over = [&] {
    if (ratios.size() >= TimeRatio::kLeastRounds && Clock::now() - start >= duel.longest) return true;
    // Every look is a chance to be fooled, so they get rarer.
    return ratios.size() >= kFirstLook && std::has_single_bit(ratios.size()) &&
           is_settled(estimate_ratio(ratios), duel.threshold_percent);
  };
  while (!is_over()) {
    const auto [old_seconds, new_seconds] = run_round(duel, ratios.size());
    baseline.push_back(old_seconds);
    candidate.push_back(new_seconds);
    ratios.push_back(new_seconds / old_seconds);
  }
  return {estimate_ratio(ratios), std::ssize(ratios), quantile(baseline, 0.5), quantile(candidate, 0.5)};
}

double seconds_alone(const Library& library, const NamedArrays& inputs) {
  double best = INFINITY;
  for (int turn = 0; turn < kTurnsPerRound; ++turn) best = std::min(best, take_turn(library, inputs));
  return best;
}

std::vector<KernelLoss> find_losses(const Duel& duel) {
  const Library baseline = Library::load(duel.baseline.path, duel.threads, duel.workers);
  const Library candidate = Library::load(duel.candidate.path, duel.threads, duel.workers);
  std::vector<StepTime> old_steps;
  std::vector<StepTime> new_steps;
  const auto profile = [](const Library& library, const NamedArrays& inputs, std::vector<StepTime>& steps) {
    take_turn(library, inputs);
    keep_shortest(steps, library.profile(inputs).steps);
  };
  const Clock::time_point start = Clock::now();
  for (int turn = 0; turn < 10 || Clock::now() - start < Seconds(0.5); ++turn) {
    profile(baseline, duel.baseline.inputs, old_steps);
    profile(candidate, duel.candidate.inputs, new_steps);
  }

  const std::vector<double> before = counterparts(new_steps, old_steps, &StepTime::seconds);
  std::map<std::pair<std::string, std::string>, KernelLoss> kernels;
  std::map<std::pair<std::string, std::string>, double> worst_step;
  for (std::size_t k = 0; k < new_steps.size(); ++k) {
    const StepTime& step = new_steps[k];
    const std::pair key{step.workload, step.label};
    KernelLoss& kernel = kernels.try_emplace(key, step.label, step.node).first->second;
    kernel.baseline_seconds += before[k];
    kernel.candidate_seconds += step.seconds;
    if (step.seconds - before[k] > worst_step[key]) {
      worst_step[key] = step.seconds - before[k];
      kernel.node = step.node;
    }
  }
  return worst_of(kernels | std::views::values | std::ranges::to<std::vector>(),
                  [](const KernelLoss& kernel) { return kernel.candidate_seconds - kernel.baseline_seconds; });
}

}  // namespace tilewright
