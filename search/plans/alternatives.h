// Prices many rewrites in one race. Two builds that differ at many sites fall apart into regions, each between tensors
// that both have alike, and the times of a region's kernels say whether its rewrites pay.
#pragma once

#include <map>
#include <string>

#include "search/tunable.h"

namespace tilewright {

struct TimedGraph {
  std::vector<PlannedStep> steps;
  std::map<std::string, double> times;  // Inside the model, by Workload::id(), for all uses.
};

// For each rewrite that a plan may turn on or off, the opposite of what was chosen at each of its sites.
std::vector<Rewrites> reversals_of(const Rewrites& decisions);

// `rewrites` with these choices instead of any that it has at their sites.
Rewrites with_changes(Rewrites rewrites, const Rewrites& changes);

// The layouts that might pay: those of `policy` for each tensor whose kernels were faster where all tensors had them.
Rewrites promising_layouts(const TimedGraph& own, const TimedGraph& other, LayoutPolicy policy);

// Those of the changes that led from one graph to the other whose regions became clearly faster. Equal regions are
// judged together, so that equal layers stay equal.
Rewrites paying_changes(const TimedGraph& before, const TimedGraph& after, const Rewrites& changes);

}  // namespace tilewright
