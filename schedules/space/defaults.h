// The schedule that a workload gets without measuring: rules of thumb from the target's registers and caches, and the
// estimate to choose among the register tiles and forms that they leave.
#pragma once

#include <vector>

#include "graph/schedule.h"
#include "schedules/analysis/anatomy.h"

namespace tilewright {

// The sensible schedules, the most promising first. There is at least one.
std::vector<Schedule> sensible_schedules(const Anatomy& anatomy, const Context& context);

// Which operands to copy, and not to share a tiny kernel among threads: here the rules err less than the cost model.
bool breaks_firm_rule(const Schedule& rival, const Schedule& sensible, const Context& context);

}  // namespace tilewright
