// A plan is everything that tuning decides for one model. The empty plan is the rules' own, and tuning starts from it.
#pragma once

#include <map>

#include "graph/rewrites/layouts.h"
#include "graph/schedule.h"

namespace tilewright {

struct Plan {
  LayoutPolicy layout_policy = kLayoutPolicies.front();
  Rewrites rewrites;                          // Where it departs from the rules and from that policy.
  std::map<std::string, Schedule> schedules;  // By Workload::id(). The other workloads get their default.

  // The same graph, with default schedules.
  Plan unscheduled() const { return {layout_policy, rewrites}; }
};

}  // namespace tilewright
