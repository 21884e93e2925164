// Compiles regular expressions in RE2's syntax to the programs that runtime/routines/matcher.h runs.
#pragma once

#include <string_view>

#include "support/array.h"

namespace tilewright::frontend {

// As int32 [instruction, 3]. Throws InputError for a pattern that is malformed, too large or not supported.
Array compile_regex(std::string_view pattern);

}  // namespace tilewright::frontend
