// Runs LLVM: a few clean-up passes, then instruction selection and register allocation.
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/IRPrintingPasses.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/PassInfo.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>

#include "codegen/codegen.h"
#include "codegen/emit.h"
#include "codegen/lone_lanes.h"
#include "codegen/target_machine.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Adds a back end's passes but for a few. LLVM's own switches for those are options of the whole process.
class BackEndFilter : public llvm::legacy::PassManagerBase {
 public:
  BackEndFilter(llvm::legacy::PassManager& passes, const llvm::Triple& triple) : passes_(passes) {
    // A micro-kernel is already ordered to keep few values alive, so instruction scheduling only takes time.
    unwanted_ = {"machine-scheduler"};
    // Strength reduction is among the clean-up passes instead. Here it would follow canon-freeze, which removes the
    // `freeze` instructions by which emit.cpp keeps it away from loops where it does not pay.
    unwanted_.insert(unwanted_.end(), {"canon-freeze", "loop-reduce"});
    // This reassociates a micro-kernel's integer sums, which makes them spill.
    if (triple.isX86()) unwanted_.emplace_back("machine-combiner");
  }

  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info != nullptr && std::erase(unwanted_, info->getPassArgument()) > 0) {
      delete pass;
    } else {
      passes_.add(pass);
    }
  }

  bool has_dropped_all() const { return unwanted_.empty(); }

 private:
  llvm::legacy::PassManager& passes_;
  std::vector<llvm::StringRef> unwanted_;
};

void set_attributes(llvm::Function& function, const CpuTarget& target) {
  const std::string vector_bits = std::to_string(8 * target.vector_bytes);
  function.setVisibility(llvm::Function::HiddenVisibility);
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("no-builtins");
  function.addFnAttr("tune-cpu", target.cpu);
  function.addFnAttr("prefer-vector-width", vector_bits);
  function.addFnAttr("min-legal-vector-width", vector_bits);
  function.setAlignment(llvm::Align(64));
  if (function.getParent()->getTargetTriple().isX86()) {
    // The same image runs on Windows, which may overwrite what lies below the stack pointer, and grows a stack only by
    // one page at a time.
    function.addFnAttr(llvm::Attribute::NoRedZone);
    function.addFnAttr("probe-stack", "inline-asm");
  }
}

struct Compilation {
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::LLVMContext context;
  llvm::Module module{"", context};
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream{output};
  llvm::legacy::PassManager passes;
};

// LLVM's default handler prints, and exits after an error.
void on_diagnostic(const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
  check(diagnostic->getSeverity() != llvm::DS_Error, "LLVM can compile the kernel");
}

// Without a `format`, stops before the back end and returns the IR as text.
std::string compile(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target,
                    std::optional<llvm::CodeGenFileType> format) {
  auto compilation = std::make_unique<Compilation>();
  auto& [machine, context, module, output, stream, passes] = *compilation;
  machine = target_machine(target, features_needed(phases, target));
  context.setDiagnosticHandlerCallBack(on_diagnostic);
  context.setDiscardValueNames(true);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  for (std::size_t i = 0; i < phases.size(); ++i) {
    set_attributes(*emit_phase(module, kernel, phases[i], target, concat("phase_", i)), target);
  }

  // The back end assumes valid IR, and may crash on any other.
  check(!llvm::verifyModule(module), "the emitted IR is well formed");

  // The loops are already tiled, unrolled and vectorised: -O3 would take several times as long and gain nothing.
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createLoopStrengthReducePass());
  passes.add(create_lone_lane_pass());
  if (format) {
    BackEndFilter filter(passes, machine->getTargetTriple());
    check(!machine->addPassesToEmitFile(filter, stream, nullptr, *format), "LLVM can emit this kind of file");
    check(filter.has_dropped_all(), "LLVM's passes have the names that we know");
  } else {
    passes.add(llvm::createPrintModulePass(stream));
  }
  try {
    passes.run(module);
  } catch (...) {
    // LLVM is built without exceptions, so its frames were not cleaned up, and destroying the rest could crash.
    std::ignore = compilation.release();
    throw;
  }
  return std::string(output);
}

}  // namespace

std::string compile_object(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  return compile(kernel, phases, target, llvm::CodeGenFileType::ObjectFile);
}

std::string compile_to_llvm_ir(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  return compile(kernel, phases, target, std::nullopt);
}

std::string compile_to_assembly(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target) {
  return compile(kernel, phases, target, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tilewright
