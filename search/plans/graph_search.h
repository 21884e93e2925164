// Chooses the graph whose tasks get the trials: its layouts and its rewrites, each priced at its default schedule.
#pragma once

#include "search/plans/plan_racer.h"

namespace tilewright {

struct GraphSearchOptions {
  std::optional<Plan> settled;  // What the log has tuned, if anything. The search starts there.
  bool races_policies = true;
  bool tries_rewrites = true;
  std::function<bool()> has_time = [] { return true; };  // For one more build and its race.
};

struct ChosenGraph {
  Plan plan;  // Complete, with default schedules.
  RaceTimes times;
  RaceTimes untuned_times;  // In the same race.
};

ChosenGraph choose_graph(const Tunable& model, PlanRacer& racer, const GraphSearchOptions& options);

}  // namespace tilewright
