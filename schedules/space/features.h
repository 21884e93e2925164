// What the cost model knows of an outline. Sizes are relative to the target's registers and caches.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedules/emit/outline.h"

namespace tilewright {

std::vector<float> features_of(const Outline& outline, const Context& context);
std::span<const std::string> names_of_features();

}  // namespace tilewright
