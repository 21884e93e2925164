// The user's own score of a library.
#pragma once

#include <string>

#include "link/link.h"

namespace tilewright {

// The shell runs `command` with the library's path as its last argument, and the last line that it prints is the score.
// Throws InputError, with what it printed, if it fails or that is no number.
double score_of(const CompiledModel& model, const std::string& command);

}  // namespace tilewright
