// A driver in a shared library. The folders linux/ and windows/ each implement this. A static program must not link it.
#pragma once

#include <string>

#include "tilewright/driver.h"

namespace tilewright {

// Loads the library for good, and returns what its `tilewright_get_driver` does. Throws RunError.
const tilewright_driver* load_driver(const std::string& path);

}  // namespace tilewright
