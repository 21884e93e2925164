#pragma once

#include <cstdint>

namespace tilewright {

// Differs between any two builds of Tilewright that could make different libraries, even of one version. It does not
// depend on where the tool is installed.
std::uint64_t tool_identity();

}  // namespace tilewright
