// Runs the programs that a build needs.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/open_file.h"

namespace tilewright {

// Runs a program that can read `inputs` by their `proc_path`, with the empty `output` as its standard output.
void run_program(const std::vector<std::string>& arguments, std::initializer_list<const File*> inputs,
                 const File& output);

// The same for a long task, whose messages the user should see and which Ctrl-C should end. Throws InputError with
// `failure` unless it succeeds.
void run_aloud(const std::vector<std::string>& arguments, const File& output, const Problem& failure);

}  // namespace tilewright
