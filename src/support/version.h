#pragma once

#include <string>

namespace tilewright {

std::string tool_version();

// Raised when kernels change enough that times measured before and after cannot be compared.
inline constexpr int kCodeGeneratorVersion = 3;

}  // namespace tilewright
