// Finding the kernels or layers that have made a build slower than its baseline.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "support/text.h"

namespace tilewright {

// For each of `steps`, the time of its counterpart in `baseline`: the same kernel of the same node if there is one,
// else the same kernel of a renamed node, else another kernel of the same node, else zero.
template <typename Step, typename Time>
std::vector<Time> counterparts(const std::vector<Step>& steps, std::vector<Step> baseline, Time Step::* time) {
  using Likeness = bool (*)(const Step&, const Step&);
  constexpr std::array<Likeness, 3> kLikenesses{
      [](const Step& a, const Step& b) { return a.node == b.node && a.label == b.label; },
      [](const Step& a, const Step& b) { return a.label == b.label; },
      [](const Step& a, const Step& b) { return a.node == b.node; },
  };
  std::vector<Time> times(steps.size());
  for (const Likeness alike : kLikenesses) {
    for (std::size_t k = 0; k < steps.size(); ++k) {
      if (times[k] > 0) continue;
      const auto match = std::ranges::find_if(baseline, [&](const Step& old) { return alike(steps[k], old); });
      if (match == baseline.end()) continue;
      times[k] = (*match).*time;
      baseline.erase(match);
    }
  }
  return times;
}

// `before` is empty if the baseline has no such kernel.
inline std::string blame(const std::string& label, const std::string& node, const std::string& now,
                         const std::string& before) {
  return concat("; ", label, " (node '", node, "') takes ", now,
                before.empty() ? " and is new" : ", up from " + before);
}

// The few that account for most of what is lost, worst first.
template <typename Suspect, typename Loss>
std::vector<Suspect> worst_of(std::vector<Suspect> suspects, const Loss& loss) {
  constexpr std::size_t kMostNamed = 5;
  std::erase_if(suspects, [&](const Suspect& suspect) { return loss(suspect) <= 0; });
  std::ranges::stable_sort(suspects, std::greater{}, loss);
  std::size_t kept = 0;
  while (kept < std::min(suspects.size(), kMostNamed) && loss(suspects[kept]) >= loss(suspects[0]) / 4) ++kept;
  suspects.resize(kept);
  return suspects;
}

}  // namespace tilewright
