// Turns loop programs into machine code with LLVM. Every function may be called from several threads at once, and
// the same arguments give the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/kernel.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

// Position-independent code and its constants, with no imports. It runs wherever it is mapped at a page boundary.
struct CodeImage {
  std::vector<std::byte> bytes;
  std::vector<std::uint64_t> entries;  // The offset of each phase's PhaseFunction.
  std::vector<std::string> features;   // Those that a CPU needs to run it.
};

// Those of the target's features that the phases are compiled with.
std::vector<std::string> features_needed(const std::vector<Phase>& phases, const CpuTarget& target);

// Compiles phases of `kernel` (its `prepare` or its `run`) and links them with ORC.
CodeImage compile_image(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target);

// The ELF object that an image is linked from, in which phase K is the function phase_K.
std::string compile_object(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target);

// The LLVM IR that the back end is given, after the clean-up passes.
std::string compile_to_llvm_ir(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target);
std::string compile_to_assembly(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target);

// LLVM's name for this machine's CPU.
std::string host_cpu_name();

}  // namespace tilewright
