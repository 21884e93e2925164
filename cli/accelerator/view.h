// What the commands show for an accelerator: the partition, and cycles.
#pragma once

#include "cli/view.h"

namespace tilewright {

// Null unless the target is an accelerator, or the library was built for one.
std::unique_ptr<View> accelerator_view(Compilation& compilation);

// Cycles are counted and the CPU's time is measured, so the two are shown apart and never added.
void add_cycle_bench(Compilation& compilation, const BenchOptions& options, Printout& out);

// For `tune target --operators`. Throws InputError for a CPU.
void add_accelerated_operators(const Target& target, Printout& out);

}  // namespace tilewright
