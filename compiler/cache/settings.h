// Where the build cache is and how large it may grow, from the options or else the environment.
#pragma once

#include "tilewright/compiler.h"

namespace tilewright {

// Empty if nothing names a folder, not even HOME.
std::string cache_folder(const CacheOptions& options);
std::int64_t cache_limit(const CacheOptions& options);

}  // namespace tilewright
