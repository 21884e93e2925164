// The cost model that the tool arrives with. It chooses default schedules, and searches start from it.
#pragma once

#include <string>

#include "cost_model/cost_model.h"

namespace tilewright {

// Changes with the features, and with the code that they describe.
std::string feature_version();

// Untrained if it was made for another version, as it is until scripts/train-cost-model has run again.
const CostModel& shipped_cost_model();

}  // namespace tilewright
