// Checks a model's or a library's outputs against stored ones, or against the reference interpreter's.
#pragma once

#include "compiler/compilation.h"

namespace tilewright {

Verification verify(Compilation& compilation, const VerifyOptions& options);

// Checks a library that has been built already. Without test data the interpreter judges it on `inputs` alone.
Verification verify_library(Compilation& compilation, const Library& library, const NamedArrays& inputs,
                            const VerifyOptions& options);

}  // namespace tilewright
