// A build for a list of targets. Each variant is a Compilation of its own, which finds its plan, its schedules and its
// trade in the log as a build for that target alone would. They share the model and the log.
#pragma once

#include "compiler/compilation.h"

namespace tilewright {

// As "the variant that this machine takes: znver4, 512-bit vectors, 2 threads".
std::string variant_text(const Testbed& testbed);

// One for each member of the testbed's fleet. A preset is described as the machine of its kind that the log has.
std::vector<std::unique_ptr<Compilation>> open_variants(Compilation& whole);

// Those that BuildOptions::require_tuned is about: all that were named, and of "x86-64-all" those whose machine the log
// has. If that is none, the principal one.
std::vector<Compilation*> variants_to_be_tuned(Compilation& whole);

CompiledModel compile_variants(Compilation& whole, const BuildOptions& options);

// For each its `target`, the counts of its tasks, and under a budget its `error`, which is null for float32.
nlohmann::ordered_json variant_fields(Compilation& whole);

}  // namespace tilewright
