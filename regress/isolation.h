// Runs work in a child process, so that a crash costs only that work.
#pragma once

#include <functional>
#include <string>

#include "tilewright/error.h"

namespace tilewright {

// Returns what `work` returns. Whatever else becomes of it is thrown as an InputError that says what happened. The
// caller may have no other thread, and the child's standard output is discarded.
std::string run_isolated(const std::function<std::string()>& work, const Wording& wording);

}  // namespace tilewright
