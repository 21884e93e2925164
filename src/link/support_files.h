// What the compiler needs besides itself to make libraries and workers. These files are found relative to the program
// or shared library that holds this code, so an installed tree can be moved.
#pragma once

#include <string>
#include <string_view>

#include "runtime/os/cpu_target.h"

namespace tilewright {

// Each returns an absolute path, and throws InputError if the file is missing.

// A file that serves all targets.
std::string support_file(std::string_view name);
// A file for this machine's architecture.
std::string native_support_file(std::string_view name);
// A file for Linux on the target's architecture, and one for Windows on x86-64. A package comes with them. In a
// checkout, the first use of another platform than this machine's fetches a cross compiler, and builds its files.
std::string support_file(const CpuTarget& target, std::string_view name);
std::string windows_support_file(std::string_view name);

}  // namespace tilewright
