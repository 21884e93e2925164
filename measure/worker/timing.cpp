#include "measure/worker/timing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tilewright {
namespace {

using Samples = std::vector<std::int64_t>;

constexpr std::int64_t kMillisecond = 1'000'000;

// How long a series goes on. Short kernels get more rounds than `rounds`, and long ones fewer.
struct Effort {
  std::size_t rounds = 0;
  std::int64_t nanoseconds = 0;

  bool is_met_by(const Samples& samples) const {
    const std::int64_t spent = std::reduce(samples.begin(), samples.end());
    if (samples.size() >= rounds) return spent >= nanoseconds || samples.size() >= 4 * rounds;
    return spent >= 100 * kMillisecond && 3 * samples.size() >= rounds;
  }
};

// A candidate goes on to the next heat only if its ratio to the incumbent is below the limit.
struct Heat {
  Effort effort;
  double limit = 0;
};

constexpr std::array kHeats{Heat{{2, kMillisecond / 4}, 1.4}, Heat{{4, kMillisecond}, 1.1},
                            Heat{{7, 2 * kMillisecond}, 1.0}};
constexpr Effort kConfirmation{12, 6 * kMillisecond};
constexpr double kLeastGain = 0.995;
// Noise can double a run that is shorter than this, so one such run never rejects a candidate.
constexpr std::int64_t kTellingRun = 10 * kMillisecond;
constexpr std::int64_t kWorthSlicing = 20 * kMillisecond;
constexpr double kClearLoss = 2;
constexpr std::size_t kSamplesKept = 7;

double ratio(const Samples& a, const Samples& b) { return undisturbed_time(a) / undisturbed_time(b); }

// Evenly spaced by rank, so that the median survives.
Samples thinned(Samples samples) {
  std::ranges::sort(samples);
  const std::size_t count = std::min(samples.size(), kSamplesKept);
  for (std::size_t i = 0; i < count; ++i) samples[i] = samples[i * samples.size() / count];
  samples.resize(count);
  return samples;
}

struct PairedRuns {
  Samples own;
  Samples other;
  std::size_t wins = 0;

  PairedRuns(const TimedRun& candidate, const TimedRun& rival) {
    while (!kConfirmation.is_met_by(own)) {
      const bool goes_first = own.size() % 2 == 0;
      if (goes_first) own.push_back(candidate());
      other.push_back(rival());
      if (!goes_first) own.push_back(candidate());
      wins += own.back() < other.back() ? 1 : 0;
    }
  }

  double result() const { return ratio(own, other); }
};

// A candidate that got this far may just have been lucky (selection bias), so only fresh runs can confirm it.
Timing confirm(const TimedRun& candidate, const Rivals& rivals) {
  const PairedRuns paired(candidate, rivals.incumbent);
  if (paired.result() > kLeastGain || 3 * paired.wins < 2 * paired.own.size())
    return {thinned(paired.own), std::max(paired.result(), 1.0)};
  return {thinned(paired.own), paired.result(),
          (rivals.reference ? PairedRuns(candidate, rivals.reference) : paired).result()};
}

}  // namespace

double undisturbed_time(Samples nanoseconds) {
  std::ranges::sort(nanoseconds);
  nanoseconds.resize((nanoseconds.size() + 1) / 2);
  const auto total = static_cast<double>(std::reduce(nanoseconds.begin(), nanoseconds.end()));
  return std::max(total / static_cast<double>(nanoseconds.size()), 1.0);
}

Timing time_alone(std::int64_t first_run, const TimedRun& candidate) {
  Samples own{first_run};
  while (!kHeats.back().effort.is_met_by(own)) own.push_back(candidate());
  return {thinned(own)};
}

std::optional<Timing> time_slice(const TimedRun& slice, std::int64_t incumbent_nanoseconds) {
  if (incumbent_nanoseconds < kWorthSlicing) return std::nullopt;
  // Twice, since whatever disturbs a slice is scaled up with it.
  Samples own;
  while (own.size() < 2) {
    own.push_back(slice());
    if (ratio(own, {incumbent_nanoseconds}) <= kClearLoss) return std::nullopt;
  }
  return Timing{thinned(own), ratio(own, {incumbent_nanoseconds})};
}

Timing time_beside(std::int64_t first_run, const TimedRun& candidate, const Rivals& rivals) {
  Samples own{first_run};
  Samples incumbent{rivals.incumbent()};
  if (first_run >= kTellingRun && ratio(own, incumbent) > kClearLoss) return {own, ratio(own, incumbent)};
  for (const Heat& heat : kHeats) {
    while (!heat.effort.is_met_by(own)) {
      own.push_back(candidate());
      incumbent.push_back(rivals.incumbent());
    }
    if (ratio(own, incumbent) >= heat.limit) return {thinned(own), ratio(own, incumbent)};
  }
  return confirm(candidate, rivals);
}

double relative_time_of(const Timing& timing, double incumbent) {
  // Exports are read by people.
  const auto rounded = [](double value) { return std::max(std::round(value * 1e5), 1.0) / 1e5; };
  const double chained = incumbent * timing.to_incumbent;
  if (timing.to_incumbent >= 1) return std::max(rounded(chained), incumbent);
  return rounded(std::clamp(timing.to_reference, chained, std::max(chained, incumbent * 0.999)));
}

}  // namespace tilewright
