// What the cost model knows of an outline. Sizes are relative to the target's registers and caches.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedules/emit/outline.h"

namespace tilewright {

std::vector<float> features_of(const Outline& outline, const Context& context);
// For a template, which gives some by name. The others are those of the task with no loops.
std::vector<float> features_of(const std::map<std::string, double>& own, const Context& context);
std::span<const std::string> names_of_features();

}  // namespace tilewright
