#include "measure/race/race.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "measure/interrupt.h"
#include "measure/race/timing.h"
#include "measure/worker/timing.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kFirstLook = 16;
constexpr double kFarBehind = 1.25;
// Long enough to outlast the last library's spinning threads, and to find the caches warm.
constexpr double kTurnSeconds = 0.005;
constexpr double kLongRunSeconds = 0.02;

class Lane {
 public:
  explicit Lane(const Entrant& entrant) : entrant_(entrant), samples_(entrant.input_sets.size()) {}

  Library start_round() {
    is_long_ = !rounds_.empty() && rounds_.back() >= kLongRunSeconds;
    rounds_.push_back(INFINITY);
    return entrant_.load();
  }

  // Interference only ever adds time, so the shortest run is the one that says most about the code.
  void take_turn(const Library& library, StepTiming timing) {
    const bool times_steps = timing != StepTiming::kNone;
    double total = 0;
    for (const auto& [inputs, samples] : std::views::zip(entrant_.input_sets, samples_)) {
      if (timing == StepTiming::kInstead) {
        const std::vector<StepTime> steps = library.profile(inputs).steps;
        add_samples(steps, samples);
        for (const StepTime& step : steps) total += step.seconds;
        continue;
      }
      // A long run needs no more warming up than the run that times its steps.
      const double first = times_steps && is_long_ ? INFINITY : library.time(inputs).front();
      if (times_steps) add_samples(library.profile(inputs).steps, samples);
      const int runs = static_cast<int>(std::clamp(kTurnSeconds / first, 1.0, 1e4));
      total += std::min(first, std::ranges::min(library.time(inputs, runs)));
    }
    rounds_.back() = std::clamp(total, 1e-9, rounds_.back());
  }

  RaceTimes times(const Lane& first) const {
    RaceTimes times{.rounds = rounds_};
    times.seconds = quantile(first.rounds_, 0.5) * times.over({first.rounds_}).median;
    for (const auto& [step, nanoseconds] : samples_ | std::views::join)
      times.steps.emplace_back(step).seconds = undisturbed_time(nanoseconds) * 1e-9;
    return times;
  }

 private:
  using StepSamples = std::vector<std::pair<StepTime, std::vector<std::int64_t>>>;

  // Runs on the same inputs have the same steps, unless a branch depends on random numbers.
  static void add_samples(const std::vector<StepTime>& steps, StepSamples& samples) {
    for (std::size_t k = 0; k < steps.size(); ++k) {
      if (k == samples.size()) samples.push_back({steps[k], {}});
      if (samples[k].first.label == steps[k].label) samples[k].second.push_back(std::llround(steps[k].seconds * 1e9));
    }
  }

  const Entrant& entrant_;
  std::vector<double> rounds_;
  std::vector<StepSamples> samples_;  // By input set.
  bool is_long_ = false;
};

void run_round(std::vector<Lane>& lanes, const std::vector<std::size_t>& running, const RaceOptions& options) {
  std::vector<Library> libraries;
  for (const std::size_t i : running) libraries.push_back(lanes[i].start_round());
  for (int turn = 0; turn < options.turns_per_round; ++turn) {
    for (const auto& [i, library] : std::views::zip(running, libraries)) {
      stop_if_interrupted();
      lanes[i].take_turn(library, options.steps);
    }
  }
}

}  // namespace

TimeRatio RaceTimes::over(const RaceTimes& other) const {
  return estimate_ratio(std::views::zip_transform(std::divides{}, rounds, other.rounds) |
                        std::ranges::to<std::vector>());
}

std::vector<RaceTimes> race(const std::vector<Entrant>& entrants, const RaceOptions& options) {
  std::vector<Lane> lanes(entrants.begin(), entrants.end());
  std::vector running(std::from_range, std::views::iota(0UZ, entrants.size()));
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> full_time;
  for (std::size_t round = 1;; ++round) {
    run_round(lanes, running, options);
    std::ranges::rotate(running, running.begin() + 1);
    if (round < options.least_rounds) continue;
    if (!full_time && (round >= options.most_rounds || Clock::now() - start >= options.longest))
      full_time = Clock::now();
    // Every look at the verdicts is a chance to be fooled, so they get rarer.
    const bool is_over = full_time && Clock::now() - *full_time >= options.overtime;
    if (!is_over && !std::has_single_bit(round)) continue;

    std::vector<RaceTimes> times;
    for (const Lane& lane : lanes) times.push_back(lane.times(lanes.front()));
    const RaceTimes& leader = times[winner_of(times)];
    const auto is_open = [&](std::size_t i) {
      return &times[i] != &leader && !is_settled(times[i].over(leader), options.threshold_percent);
    };
    if (is_over || ((full_time || round >= kFirstLook) && std::ranges::none_of(running, is_open))) return times;
    if (running.size() > 2)
      std::erase_if(running, [&](std::size_t i) { return i > 0 && times[i].over(leader).low > kFarBehind; });
  }
}

std::size_t winner_of(const std::vector<RaceTimes>& times) {
  return std::ranges::min_element(times, {}, &RaceTimes::seconds) - times.begin();
}

}  // namespace tilewright
