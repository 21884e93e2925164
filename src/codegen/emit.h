// From a phase of a loop program to an LLVM function. Vectors are explicit, so LLVM is never asked to vectorise.
#pragma once

#include <string>

#include "ir/kernel.h"
#include "runtime/os/cpu_target.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace tilewright {

// Adds a PhaseFunction called `name` to the module.
llvm::Function* emit_phase(llvm::Module& module, const Kernel& kernel, const Phase& phase, const CpuTarget& target,
                           const std::string& name);

}  // namespace tilewright
