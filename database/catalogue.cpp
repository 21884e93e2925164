#include "database/catalogue.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace tilewright {
namespace {

// Distances count doublings: of an extent, or whatever else changes the best schedule about as much.
constexpr double kOtherSizes = 0.125;
constexpr double kOtherTask = 1;
constexpr double kOtherLayouts = 4;
constexpr double kCloseShape = 2;

std::vector<double> log_extents_of(const Likeness& likeness) {
  std::vector<double> logs(likeness.extents.size());
  std::ranges::transform(likeness.extents, logs.begin(), doublings_of);
  return logs;
}

}  // namespace

void Catalogue::add(WorkloadKey workload, const Likeness& likeness, const Target& target) {
  const std::size_t index = std::ranges::find(targets_, target) - targets_.begin();
  if (index == targets_.size()) targets_.push_back(target);
  families_[likeness.family].push_back({std::move(workload), log_extents_of(likeness), index});
}

std::vector<Catalogue::Match> Catalogue::near(const Workload& workload, const Target& target, Reach reach) const {
  const WorkloadKey key = key_of(workload);
  const Likeness likeness = likeness_of(workload);
  const auto family = families_.find(likeness.family);
  if (family == families_.end()) return {};

  const std::vector<double> log_extents = log_extents_of(likeness);
  std::vector<std::optional<double>> machine_distances;
  for (const Target& other : targets_) machine_distances.push_back(distance(target, other));

  std::vector<std::pair<double, const Entry*>> found;
  for (const Entry& entry : family->second) {
    const std::optional<double> machines = machine_distances[entry.target];
    if (!machines || entry.log_extents.size() != log_extents.size()) continue;
    double shapes = 0;
    for (std::size_t i = 0; i < log_extents.size(); ++i) shapes += std::abs(log_extents[i] - entry.log_extents[i]);
    const bool same_task = key.task == entry.workload.task;
    const bool same_layouts = key.layouts == entry.workload.layouts;
    const bool is_close = *machines < kUnlikeTargets && same_layouts && (same_task || shapes <= kCloseShape);
    if (reach == Reach::kClose && !is_close) continue;
    const double others = (key.sizes == entry.workload.sizes ? 0 : kOtherSizes) + (same_task ? 0 : kOtherTask) +
                          (same_layouts ? 0 : kOtherLayouts);
    found.emplace_back(*machines + shapes + others, &entry);
  }
  std::ranges::sort(found, {}, [&](const auto& each) {
    return std::tie(each.first, targets_[each.second->target].key(), each.second->workload);
  });

  std::vector<Match> matches;
  for (const auto& [how_far, entry] : found) {
    const Match match{&entry->workload, &targets_[entry->target]};
    if (matches.empty() || matches.back() != match) matches.push_back(match);
  }
  return matches;
}

}  // namespace tilewright
