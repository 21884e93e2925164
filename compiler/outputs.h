// The files that a build writes.
#pragma once

#include "compiler/backend.h"

namespace tilewright {

// The library, its header, and the depfile if the options name one. The result lacks its tasks.
BuildResult write_library(const CompiledModel& compiled, const Model& model, const std::string& path,
                          const BuildOptions& options = {});

// The library's name with another extension, such as ".h". Empty for a library that goes to a stream such as
// /dev/stdout, which has no place beside it.
std::string path_beside(const std::string& library, const std::string& extension);

// Throws InputError for names that no library can have.
void check_destination(const std::string& path, const BuildOptions& options = {});

}  // namespace tilewright
