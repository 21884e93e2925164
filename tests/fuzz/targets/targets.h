// Each target feeds any bytes to one of our parsers, and uses what that accepts. It may refuse them, but not crash,
// hang, or blame itself with an InternalError.
#pragma once

#include <string_view>

namespace tilewright {

// Swallows refusals. Throws std::out_of_range for an unknown target.
void feed_target(std::string_view target, std::string_view bytes);

}  // namespace tilewright
