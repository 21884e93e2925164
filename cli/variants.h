// What the commands show of a list of targets.
#pragma once

#include "cli/output.h"
#include "compiler/compilation.h"

namespace tilewright {

// A table of what the log gives each variant, and the same as JSON. Nothing for a single target.
void add_variants(Compilation& compilation, Printout& out);
// The same for a built library, which knows only their names.
void add_variants(const LibraryInfo& library, Printout& out);

}  // namespace tilewright
