// What the tool needs besides itself to make libraries and workers. It finds them from its own place, so that it can
// be moved.
#pragma once

#include <string>
#include <string_view>

#include "runtime/os/cpu_target.h"

namespace tilewright {

// The path of one that suits all targets.
std::string support_file(std::string_view name);

// The first use of another architecture than the tool's own fetches a cross compiler, and builds its files.
std::string support_file(const CpuTarget& target, std::string_view name);

std::string llvm_program(std::string_view name);

}  // namespace tilewright
