// Links a model into a library for Windows on x86-64, which imports only the system's DLLs.
#pragma once

#include <string>
#include <string_view>

#include "link/link.h"

namespace tilewright {

// The first bytes of every Windows program and library.
inline constexpr std::string_view kWindowsMagic = "MZ";

// Whether the path ends in `extension`, such as ".dll", in any case, as on Windows.
bool has_windows_extension(const std::string& path, std::string_view extension);

// Empty unless `path` names a DLL.
std::string import_library_beside(const std::string& path);

// Throws InputError unless Windows libraries and workers are made for this kind of CPU.
void check_windows_target(const CpuTarget& target);

// Both write to an empty file, and record the file name of `path`, by which a program then looks for the DLL.
// The first throws InputError for a model that no DLL can hold.
void link_dll(const CompiledModel& model, const std::string& path, const File& output);
void write_import_library(const CompiledModel& model, const std::string& path, const File& output);

}  // namespace tilewright
