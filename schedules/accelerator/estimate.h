// Rough cycle counts from a plan's sizes alone. They steer sampling, and the cost model learns from them.
#pragma once

#include <vector>

#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

double estimated_cycles(const TilePlan& plan);

// Every plan has the same number of features.
std::vector<float> features_of(const TilePlan& plan);

}  // namespace tilewright::accelerator
