// What an outline will cost, counted from its nests. It is rough: it picks default schedules, and otherwise only gives
// the learned model something to start from.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedules/outline.h"

namespace tilewright {

// In the time of one vector multiply-add, on the thread that finishes last.
double estimated_time(const Outline& outline, const Context& context);

std::vector<float> features_of(const Outline& outline, const Context& context);
std::span<const std::string> names_of_features();

}  // namespace tilewright
