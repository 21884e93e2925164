#pragma once

#include <string>

namespace tilewright {

// LLVM's name for this x86 CPU. Empty on Arm.
std::string x86_cpu_name();

}  // namespace tilewright
