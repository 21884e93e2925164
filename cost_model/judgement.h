// How well a cost model ranks measured schedules.
#pragma once

#include <cstdint>

#include "cost_model/cost_model.h"

namespace tilewright {

struct RankingQuality {
  std::int64_t groups = 0;
  std::int64_t pairs = 0;  // Within a group, with times more than 5% apart.
  double pairs_in_order = 0;
  // The fastest of a group's ten highest scores, and its highest score, over its fastest time. Geometric means.
  double best_of_ten = 1;
  double first_choice = 1;
};

// Failed trials are left out, and so are groups too small for ten to be a choice.
RankingQuality judge(const CostModel& model, const Groups& groups);

}  // namespace tilewright
