#include "search/race.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <ranges>

#include "measure/interrupt.h"
#include "measure/worker/timing.h"

namespace tilewright {
namespace {

constexpr std::size_t kFewestRounds = 5;
constexpr std::size_t kMostRounds = 21;
constexpr double kFarBehind = 1.25;
// A short run needs others before it: the last library's threads still spin, and its weights fill the caches.
constexpr double kWarmUpSeconds = 0.002;
constexpr double kLongRunSeconds = 0.02;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

class Laps {
 public:
  void run(const Library& library, const std::vector<NamedArrays>& input_sets) {
    double total = 0;
    std::map<std::string, double> by_workload;
    for (const NamedArrays& inputs : input_sets) {
      const int runs = seconds_.empty() || seconds_.back() < kLongRunSeconds ? warm_up(library, inputs) : 1;
      for (const StepTime& step : library.profile(inputs).steps) by_workload[step.workload] += step.seconds;
      total += median(library.time(inputs, runs));
    }
    seconds_.push_back(std::max(total, 1e-9));
    for (const auto& [workload, seconds] : by_workload) nanoseconds_[workload].push_back(std::llround(seconds * 1e9));
  }

  double ratio_to(const Laps& first) const {
    std::vector<double> ratios;
    for (std::size_t i = 0; i < seconds_.size(); ++i) ratios.push_back(seconds_[i] / first.seconds_[i]);
    return median(ratios);
  }

  Standing standing(const Laps& first) const {
    Standing standing{.seconds = median(first.seconds_) * ratio_to(first), .rounds = seconds_};
    for (const auto& [workload, times] : nanoseconds_)
      standing.workload_seconds[workload] = undisturbed_time(times) * 1e-9;
    return standing;
  }

 private:
  // Returns how many runs are worth timing.
  static int warm_up(const Library& library, const NamedArrays& inputs) {
    static constexpr double kMostRuns = 10'000;
    const auto runs_like = [](double seconds) {
      return static_cast<int>(std::min(kWarmUpSeconds / seconds, kMostRuns));
    };
    // In few calls, since each may cross a network.
    const int more = runs_like(library.time(inputs).front());
    return more == 0 ? 1 : 1 + runs_like(library.time(inputs, more).back());
  }

  std::vector<double> seconds_;
  std::map<std::string, std::vector<std::int64_t>> nanoseconds_;
};

bool has_sure_winner(const std::vector<Standing>& standings, const std::vector<std::size_t>& running) {
  const std::size_t leader = winner_of(standings);
  return std::ranges::all_of(
      running, [&](std::size_t i) { return i == leader || Margin(standings[leader], standings[i]).is_sure; });
}

}  // namespace

double Standing::seconds_in(const std::string& workload) const {
  const auto found = workload_seconds.find(workload);
  return found == workload_seconds.end() ? 0 : found->second;
}

std::vector<Standing> race(const std::vector<Library>& libraries, const std::vector<NamedArrays>& input_sets,
                           double seconds, double overtime) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Laps> laps(libraries.size());
  std::vector<std::size_t> running;
  for (std::size_t i = 0; i < libraries.size(); ++i) running.push_back(i);

  std::optional<double> full_time;
  for (std::size_t round = 1;; ++round) {
    for (const std::size_t i : running) {
      stop_if_interrupted();
      laps[i].run(libraries[i], input_sets);
    }
    std::ranges::rotate(running, running.begin() + 1);
    if (round < kFewestRounds) continue;
    double best = 1;
    for (const std::size_t i : running) best = std::min(best, laps[i].ratio_to(laps.front()));
    std::erase_if(running, [&](std::size_t i) { return i > 0 && laps[i].ratio_to(laps.front()) > kFarBehind * best; });
    const double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (!full_time && (running.size() == 1 || round == kMostRounds || elapsed >= seconds)) full_time = elapsed;
    if (!full_time) continue;
    std::vector<Standing> standings;
    for (const Laps& own : laps) standings.push_back(own.standing(laps.front()));
    if (elapsed >= *full_time + overtime || has_sure_winner(standings, running)) return standings;
  }
}

Margin::Margin(const Standing& challenger, const Standing& holder) {
  std::vector<double> ratios;
  for (const auto [own, other] : std::views::zip(challenger.rounds, holder.rounds)) ratios.push_back(own / other);
  std::ranges::sort(ratios);
  const auto won = static_cast<double>(std::ranges::lower_bound(ratios, 1.0) - ratios.begin());
  const auto rounds = static_cast<double>(ratios.size());
  is_sure = won >= rounds / 2 + std::sqrt(rounds);
  spread = ratios[ratios.size() - 1 - ratios.size() / 4] / ratios[ratios.size() / 4];
}

std::size_t winner_of(const std::vector<Standing>& standings) {
  return std::ranges::min_element(standings, {}, &Standing::seconds) - standings.begin();
}

}  // namespace tilewright
