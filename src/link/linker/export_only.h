#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace tilewright {

// Copies an ELF object to standard output. Each of `exports` is OLD=NEW: those symbols are renamed, and all others
// become local. The note that marks a shared library as a model is dropped, since the user's program is not one.
llvm::Error export_only(const char* object, llvm::ArrayRef<const char*> exports);

}  // namespace tilewright
