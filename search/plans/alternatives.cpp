#include "search/plans/alternatives.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

namespace tilewright {
namespace {

// One kernel's time differs by a few percent between two builds, by where its memory lands.
constexpr double kLeastGain = 0.05;
constexpr double kLeastShareOfModel = 0.001;

// By the site of each step's output.
std::map<std::string, double> step_times(const TimedGraph& graph) {
  std::map<std::string, int> uses;
  for (const PlannedStep& step : graph.steps) {
    for (const std::string& workload : step.workloads) ++uses[workload];
  }
  std::map<std::string, double> times;
  for (const PlannedStep& step : graph.steps) {
    double& time = times[step.site];
    for (const std::string& workload : step.workloads)
      time += graph.times.contains(workload) ? graph.times.at(workload) / uses[workload] : 0;
  }
  return times;
}

std::map<std::string, const PlannedStep*> by_site(const TimedGraph& graph) {
  std::map<std::string, const PlannedStep*> steps;
  for (const PlannedStep& step : graph.steps) steps.emplace(step.site, &step);
  return steps;
}

// A union-find of sites.
class Regions {
 public:
  // Steps join where a tensor between them is missing from the other graph, or lies differently there.
  Regions(const TimedGraph& before, const TimedGraph& after) {
    const std::array steps{by_site(before), by_site(after)};
    const auto differs = [&](const std::string& site) {
      if (!steps[0].contains(site) || !steps[1].contains(site))
        return steps[0].contains(site) || steps[1].contains(site);
      return steps[0].at(site)->layout != steps[1].at(site)->layout;
    };
    for (const auto& [site, step] : steps | std::views::join) {
      for (const std::string& input : step->inputs | std::views::filter(differs)) {
        const std::string root = of(input);
        if (const std::string own = of(site); own != root) parents_[own] = root;
      }
    }
  }

  std::string of(std::string site) const {
    while (parents_.contains(site)) site = parents_.at(site);
    return site;
  }

 private:
  std::map<std::string, std::string> parents_;
};

}  // namespace

std::vector<Rewrites> reversals_of(const Rewrites& decisions) {
  std::map<std::string, Rewrites> by_name;
  for (const auto& [name, site, choice] : decisions) by_name[name].insert({name, site, choice == "on" ? "off" : "on"});
  return {std::from_range, by_name | std::views::values};
}

Rewrites with_changes(Rewrites rewrites, const Rewrites& changes) {
  for (const Rewrite& change : changes) {
    const auto old = rewrites.lower_bound({change.name, change.site});
    const bool departed = old != rewrites.end() && old->name == change.name && old->site == change.site;
    if (departed) rewrites.erase(old);
    // The opposite of a departure is the rule.
    if (!departed || change.name == kLayoutRewrite) rewrites.insert(change);
  }
  return rewrites;
}

Rewrites promising_layouts(const TimedGraph& own, const TimedGraph& other, LayoutPolicy policy) {
  const std::map<std::string, double> other_times = step_times(other);
  const std::map<std::string, double> own_times = step_times(own);
  std::map<std::string, double> gains;
  for (const PlannedStep& step : own.steps) {
    if (!other_times.contains(step.site)) continue;
    const double gain = own_times.at(step.site) * (1 - kLeastGain) - other_times.at(step.site);
    gains[step.site] += gain;
    for (const std::string& input : step.inputs) gains[input] += gain;
  }
  const auto others = by_site(other);
  Rewrites changes;
  for (const PlannedStep& step : own.steps) {
    if (gains[step.site] > 0 && others.contains(step.site) && others.at(step.site)->layout != step.layout)
      changes.insert({std::string(kLayoutRewrite), step.site, std::string(name_of(policy))});
  }
  return changes;
}

Rewrites paying_changes(const TimedGraph& before, const TimedGraph& after, const Rewrites& changes) {
  using Kernels = std::array<std::multiset<std::vector<std::string>>, 2>;  // This and the next: before, and after.
  using Times = std::array<double, 2>;
  const Regions regions(before, after);
  std::map<std::string, std::pair<Kernels, Times>> contents;
  for (const auto& [side, graph] : std::views::enumerate(std::array{&before, &after})) {
    const std::map<std::string, double> times = step_times(*graph);
    for (const PlannedStep& step : graph->steps) {
      auto& [kernels, time] = contents[regions.of(step.site)];
      kernels[side].insert(step.workloads);
      time[side] += times.at(step.site);
    }
  }
  double whole = 0;
  std::map<Kernels, Times> pooled;
  for (const auto& [kernels, time] : contents | std::views::values) {
    whole += time[0];
    for (const std::size_t side : {0, 1}) pooled[kernels][side] += time[side];
  }
  const auto pays = [&](const Rewrite& change) {
    const auto region = contents.find(regions.of(change.site));
    if (region == contents.end()) return false;
    const Kernels& kernels = region->second.first;
    const auto [old_time, new_time] = pooled.at(kernels);
    return kernels[0] != kernels[1] &&
           old_time - new_time > std::max(kLeastGain * old_time, kLeastShareOfModel * whole);
  };
  return {std::from_range, changes | std::views::filter(pays)};
}

}  // namespace tilewright
