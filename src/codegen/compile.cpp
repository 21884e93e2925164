// Runs LLVM: a few clean-up passes, then instruction selection and register allocation.
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <mutex>
#include <span>

#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Code uses only the target's listed features. Its CPU's name just tunes the choice among them.
constexpr std::string_view kBaselineCpu = "x86-64";
constexpr std::string_view kBaselineArmCpu = "generic";

void set_option(const char* name, const char* value) {
  llvm::cl::getRegisteredOptions().lookup(name)->addOccurrence(0, name, value);
}

std::unique_ptr<llvm::TargetMachine> machine_for(const CpuTarget& target, const std::vector<std::string>& enabled) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    // Tiles are written in an order that keeps few values alive. Scheduling them again only takes time, and
    // reassociating their integer sums makes them spill.
    set_option("enable-misched", "false");
    set_option("x86-machine-combiner", "false");
    // The back end would thaw the frozen loop indices before it reduced their strength, so we run that pass ourselves.
    set_option("disable-lsr", "true");
  });
  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (backend == nullptr) {
    throw InputError({.where = concat("target '", target.triple, "'"),
                      .cause = "there is no code generator for this architecture",
                      .fix = "choose an x86-64 or an Arm target"});
  }
  const std::string_view baseline = triple.isAArch64() ? kBaselineArmCpu : kBaselineCpu;
  std::vector<std::string> features;
  features.reserve(enabled.size());
  for (const std::string& feature : enabled) features.push_back("+" + feature);
  std::unique_ptr<llvm::TargetMachine> machine(
      backend->createTargetMachine(triple, baseline, join(features, ","), {}, llvm::Reloc::PIC_));
  if (!machine->getMCSubtargetInfo()->isCPUStringValid(target.cpu)) {
    throw InputError({.where = concat("target CPU '", target.cpu, "'"),
                      .cause = "LLVM does not know this name",
                      .fix = concat("use the name that `tune target` prints for that machine, or ", baseline)});
  }
  return machine;
}

void set_attributes(llvm::Function& function, const CpuTarget& target) {
  const std::string vector_bits = std::to_string(8 * target.vector_bytes);
  function.setVisibility(llvm::Function::HiddenVisibility);
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("no-builtins");
  function.addFnAttr("tune-cpu", target.cpu);
  function.addFnAttr("prefer-vector-width", vector_bits);
  function.addFnAttr("min-legal-vector-width", vector_bits);
  function.setAlignment(llvm::Align(64));
}

llvm::SmallString<0> compile(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target,
                             llvm::CodeGenFileType format) {
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(target, features_needed(phases, target));
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (std::size_t i = 0; i < phases.size(); ++i) {
    set_attributes(*emit_phase(module, kernel, phases[i], target, concat("phase_", i)), target);
  }

  // Instruction selection would end the process, or miscompile.
  check(!llvm::verifyModule(module), "the emitted IR is well formed");

  // The loops are already tiled, unrolled and vectorised: -O3 would take several times as long and gain nothing.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createLoopStrengthReducePass());
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  check(!machine->addPassesToEmitFile(passes, stream, nullptr, format), "LLVM can emit this kind of file");
  passes.run(module);
  return output;
}

}  // namespace

std::vector<std::byte> compile_object(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  const llvm::SmallString<0> object = compile(kernel, phases, target, llvm::CodeGenFileType::ObjectFile);
  const auto bytes = std::as_bytes(std::span(object.data(), object.size()));
  return {bytes.begin(), bytes.end()};
}

std::string compile_to_assembly(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  return std::string(compile(kernel, phases, target, llvm::CodeGenFileType::AssemblyFile));
}

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

}  // namespace tilewright
