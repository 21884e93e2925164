#include "database/catalogue.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "target/targets.h"

namespace tilewright {
namespace {

// Distances count doublings: of an extent, or whatever else changes the best schedule about as much.
constexpr double kOtherSizes = 0.125;
constexpr double kOtherTask = 1;
constexpr double kOtherLayouts = 4;
constexpr double kOtherVectors = 16;
constexpr double kCloseShape = 2;

// Rounded, so that every machine's C library gives the same, and sums of them are exact.
double doublings_of(std::int64_t number) {
  return std::round(1024 * std::log2(static_cast<double>(std::max<std::int64_t>(number, 1)))) / 1024;
}

std::vector<double> log_extents_of(const Likeness& likeness) {
  std::vector<double> logs(likeness.extents.size());
  std::ranges::transform(likeness.extents, logs.begin(), doublings_of);
  return logs;
}

}  // namespace

std::optional<double> distance(const Target& a, const Target& b) {
  if (a.triple != b.triple) return std::nullopt;
  const bool same_caches = std::tie(a.l1_bytes, a.l2_bytes, a.l3_bytes) == std::tie(b.l1_bytes, b.l2_bytes, b.l3_bytes);
  const bool same_vectors = a.vector_bytes == b.vector_bytes && a.vector_registers == b.vector_registers;
  return std::abs(doublings_of(a.threads) - doublings_of(b.threads)) / 16 + (same_caches ? 0 : 0.5) +
         (a.cpu == b.cpu ? 0 : 1) + (a.features == b.features ? 0 : 2) + (same_vectors ? 0 : kOtherVectors);
}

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
  std::vector<std::string> target_keys;
  for (const Target& other : targets_) {
    machine_distances.push_back(distance(target, other));
    target_keys.push_back(target_key(other));
  }

  std::vector<std::pair<double, const Entry*>> found;
  for (const Entry& entry : family->second) {
    const std::optional<double> machines = machine_distances[entry.target];
    if (!machines || entry.log_extents.size() != log_extents.size()) continue;
    double shapes = 0;
    for (std::size_t i = 0; i < log_extents.size(); ++i) shapes += std::abs(log_extents[i] - entry.log_extents[i]);
    const bool same_task = key.task == entry.workload.task;
    const bool same_layouts = key.layouts == entry.workload.layouts;
    const bool is_close = *machines < kOtherVectors && same_layouts && (same_task || shapes <= kCloseShape);
    if (reach == Reach::kClose && !is_close) continue;
    const double others = (key.sizes == entry.workload.sizes ? 0 : kOtherSizes) + (same_task ? 0 : kOtherTask) +
                          (same_layouts ? 0 : kOtherLayouts);
    found.emplace_back(*machines + shapes + others, &entry);
  }
  std::ranges::sort(found, {}, [&](const auto& each) {
    return std::tie(each.first, target_keys[each.second->target], each.second->workload);
  });

  std::vector<Match> matches;
  for (const auto& [how_far, entry] : found) {
    const Match match{&entry->workload, &targets_[entry->target]};
    if (matches.empty() || matches.back() != match) matches.push_back(match);
  }
  return matches;
}

}  // namespace tilewright
