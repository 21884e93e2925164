#include "codegen/target_machine.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "codegen/codegen.h"
#include "runtime/os/cpu_features.h"
#include "support/error.h"

namespace tilewright {
namespace {

void initialise_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  // Or LLVM would end the host's process. These affect only our own copy of LLVM, which is linked statically.
  llvm::install_fatal_error_handler(
      [](void*, const char* cause, bool) { throw InternalError(concat("LLVM: ", cause)); });
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> target_machine(const CpuTarget& target, const std::vector<std::string>& enabled) {
  static std::once_flag initialised;
  std::call_once(initialised, initialise_llvm);
  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr || !triple.isArch64Bit() || !triple.isOSLinux()) {
    throw InputError({.where = concat("target '", target.triple, "'"),
                      .cause = "there is no code generator for this architecture",
                      .fix = "choose an x86-64 or an Arm target"});
  }
  // A library checks its features on loading, and would find any other one missing on every CPU.
  const auto known = triple.isAArch64() ? std::span<const CpuFeature>(kArmFeatures) : kX86Features;
  std::vector<std::string> features;
  for (const std::string& feature : enabled) {
    if (!std::ranges::contains(known, feature, &CpuFeature::name)) {
      throw InputError({Term::kTarget, concat("unknown feature '", feature, "'"), "remove it from the target"});
    }
    features.push_back("+" + feature);
  }
  // A real CPU's name here would enable all of its features. The target's CPU only tunes the code (see compile.cpp).
  const std::string_view baseline = triple.isAArch64() ? "generic" : "x86-64";
  std::unique_ptr<llvm::TargetMachine> machine(
      back_end->createTargetMachine(triple, baseline, join(features, ","), {}, llvm::Reloc::PIC_));
  if (!machine->getMCSubtargetInfo()->isCPUStringValid(target.cpu)) {
    throw InputError(
        {.where = concat("target CPU '", target.cpu, "'"),
         .cause = "LLVM does not know this name",
         .fix = say("use the name that ", Term::kDescribeTarget, " prints for that machine, or ", baseline)});
  }
  return machine;
}

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

}  // namespace tilewright
