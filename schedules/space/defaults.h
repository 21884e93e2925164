// The schedules that a workload may get without measuring: each form's candidates, ranked by the estimate.
#pragma once

#include <span>
#include <vector>

#include "graph/schedule.h"
#include "schedules/analysis/anatomy.h"

namespace tilewright {

// The most promising first. There is at least one. `anatomies` has one for each value of decision::kMatrix.
std::vector<Schedule> sensible_schedules(std::span<const Anatomy> anatomies, const Context& context);

// The rules of thumb err less than the cost model on which operands to copy, on which work to do only once, and on
// not sharing a tiny kernel among threads.
bool breaks_firm_rule(const Schedule& rival, const Schedule& sensible, const Context& context);

}  // namespace tilewright
