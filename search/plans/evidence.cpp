#include "search/plans/evidence.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tilewright {
namespace {

constexpr double kNoiseOfOneRace = 0.01;
// Older races fade, since the machine and the neighbouring kernels change.
constexpr std::int64_t kRacesRemembered = 8;
constexpr std::size_t kShowingsKept = 8;

}  // namespace

void Evidence::add(const Plan& plan, const Times& times, const Plan& defaults, const Times& default_times) {
  for (const auto& [workload, time] : times) {
    if (!plan.schedules.contains(workload) || !default_times.contains(workload)) continue;
    if (time <= 0 || default_times.at(workload) <= 0) continue;
    const Schedule& schedule = plan.schedules.at(workload);
    std::vector<Showing>& known = showings_[workload];
    auto showing = std::ranges::find(known, schedule, &Showing::schedule);
    if (showing == known.end()) showing = known.insert(showing, {schedule});
    showing->races = std::min(showing->races + 1, kRacesRemembered);
    if (schedule == defaults.schedules.at(workload)) continue;
    const double ratio = time / default_times.at(workload);
    showing->relative_time *= std::pow(ratio / showing->relative_time, 1 / static_cast<double>(showing->races));
  }
}

std::vector<Showing> Evidence::ranked(const std::string& workload) const {
  std::vector<Showing> known = showings_.contains(workload) ? showings_.at(workload) : std::vector<Showing>{};
  std::ranges::stable_sort(known, {}, [](const Showing& showing) {
    return showing.relative_time * (1 + kNoiseOfOneRace / std::sqrt(showing.races));
  });
  return known;
}

std::vector<Schedule> Evidence::ranking(const std::string& workload) const {
  return {std::from_range, ranked(workload) | std::views::transform(&Showing::schedule)};
}

double Evidence::relative_time(const std::string& workload, const Schedule& schedule) const {
  const std::vector<Showing> known = ranked(workload);
  const auto showing = std::ranges::find(known, schedule, &Showing::schedule);
  return showing == known.end() ? 1 : showing->relative_time;
}

std::vector<Showing> Evidence::best_showings(const std::string& workload) const {
  return {std::from_range, ranked(workload) | std::views::take(kShowingsKept)};
}

}  // namespace tilewright
