// A kernel's work depends on the sizes of a run. A library reports it among the sizes of a profile.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/text.h"

namespace tilewright {

inline constexpr std::string_view kStepSizePrefix = "#step ";

// `what` is "operations", "bytes", or the number of an axis of the step's output.
inline std::string step_size_name(std::size_t step, std::string_view what) {
  return concat(kStepSizePrefix, step, " ", what);
}

}  // namespace tilewright
