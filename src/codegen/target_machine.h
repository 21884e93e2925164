// LLVM's description of a target, for the files that call LLVM.
#pragma once

#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/os/cpu_target.h"

namespace tilewright {

// It generates code with only the `enabled` features. Throws InputError if the target names an architecture, a CPU or a
// feature that is unknown.
std::unique_ptr<llvm::TargetMachine> target_machine(const CpuTarget& target, const std::vector<std::string>& enabled);

}  // namespace tilewright
