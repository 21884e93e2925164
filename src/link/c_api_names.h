// The prefix that runtime/core/c_api.h is written with, and the functions that it declares.
#pragma once

#include <array>
#include <string_view>

namespace tilewright {

inline constexpr std::string_view kPlaceholder = "twmodel";
inline constexpr std::array kFunctions{"_info",    "_create",  "_create_with_driver", "_run",    "_run_on",
                                       "_profile", "_release", "_last_error",         "_destroy"};

}  // namespace tilewright
