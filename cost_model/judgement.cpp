#include "cost_model/judgement.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tilewright {
namespace {

constexpr double kTellingRatio = 1.05;
constexpr std::size_t kShortlist = 10;

// The times, from the highest score down. Equal scores count against the model.
std::vector<double> times_by_score(const CostModel& model, const std::vector<Example>& group) {
  std::vector<Features> features;
  std::vector<double> times;
  for (const Example& example : group) {
    if (!example.time) continue;
    features.push_back(example.features);
    times.push_back(*example.time);
  }
  std::vector<std::pair<float, double>> ranked;
  for (const auto [score, time] : std::views::zip(model.score(features), times)) ranked.emplace_back(score, time);
  std::ranges::sort(ranked, std::greater{});
  return ranked | std::views::values | std::ranges::to<std::vector>();
}

}  // namespace

RankingQuality judge(const CostModel& model, const Groups& groups) {
  RankingQuality quality;
  std::int64_t in_order = 0;
  double log_best_of_ten = 0;
  double log_first_choice = 0;
  for (const std::vector<Example>& group : groups) {
    const std::vector<double> times = times_by_score(model, group);
    if (times.size() < 2 * kShortlist) continue;
    ++quality.groups;
    for (std::size_t a = 0; a < times.size(); ++a) {
      for (std::size_t b = a + 1; b < times.size(); ++b) {
        if (std::max(times[a], times[b]) <= kTellingRatio * std::min(times[a], times[b])) continue;
        ++quality.pairs;
        in_order += times[a] < times[b] ? 1 : 0;
      }
    }
    const double fastest = std::ranges::min(times);
    log_best_of_ten += std::log(std::ranges::min(times | std::views::take(kShortlist)) / fastest);
    log_first_choice += std::log(times.front() / fastest);
  }
  if (quality.pairs == 0) return quality;
  quality.pairs_in_order = static_cast<double>(in_order) / static_cast<double>(quality.pairs);
  quality.best_of_ten = std::exp(log_best_of_ten / static_cast<double>(quality.groups));
  quality.first_choice = std::exp(log_first_choice / static_cast<double>(quality.groups));
  return quality;
}

}  // namespace tilewright
