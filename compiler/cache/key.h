// The key of a build in the cache. Builds with equal keys have equal bytes.
#pragma once

#include <cstdint>

#include "compiler/compilation.h"

namespace tilewright {

// Of the tool, the resolved target, the options, and the contents of the model and of every file that an option names.
// It does not import the model.
std::uint64_t build_key(Compilation& compilation, bool require_tuned);

}  // namespace tilewright
