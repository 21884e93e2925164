// The guard on a command's files.
#pragma once

#include <iostream>

#include "cli/options.h"
#include "compiler/guard/file_guard.h"

namespace tilewright {

// If an output is standard output itself, what the command prints there goes to standard error after `check`.
class OutputGuard : public FileGuard {
 public:
  OutputGuard() : FileGuard("-o", [] { std::cout.rdbuf(std::cerr.rdbuf()); }) {}
  explicit OutputGuard(const SharedOptions& options) : OutputGuard() { uses(options.model, options.compiler); }
};

}  // namespace tilewright
