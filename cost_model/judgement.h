// How well a cost model ranks measured schedules.
#pragma once

#include <cstdint>

#include "cost_model/cost_model.h"

namespace tilewright {

struct RankingQuality {
  std::int64_t groups = 0;
  std::int64_t pairs = 0;  // Within a group, with times more than 5% apart.
  double pairs_in_order = 0;
  // Top-10 and top-1 slowdown: the best time among the highest scores over the group's best. Geometric means.
  double best_of_ten = 1;
  double first_choice = 1;
};

// Failed trials are left out, and so are groups too small for a top 10 to mean anything.
RankingQuality judge(const CostModel& model, const Groups& groups);

}  // namespace tilewright
