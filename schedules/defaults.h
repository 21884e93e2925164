// The schedule that a workload gets without measuring: rules of thumb from the target's registers and caches, and the
// estimate to choose among the register tiles and forms that they leave.
#pragma once

#include <vector>

#include "schedules/anatomy.h"
#include "schedules/schedule.h"

namespace tilewright {

// The sensible schedules, the most promising first. There is at least one.
std::vector<Schedule> sensible_schedules(const Anatomy& anatomy, const Context& context);

}  // namespace tilewright
