#include "codegen/lone_lanes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <optional>

namespace tilewright {
namespace {

std::optional<unsigned> lone_lane_of(llvm::Value* mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  if (constant == nullptr) return std::nullopt;
  std::optional<unsigned> lone;
  for (unsigned lane = 0; lane < llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements(); ++lane) {
    if (!constant->getAggregateElement(lane)->isOneValue()) continue;
    if (lone) return std::nullopt;
    lone = lane;
  }
  return lone;
}

class LoneLanePass final : public llvm::FunctionPass {
 public:
  LoneLanePass() : FunctionPass(id_) {}

  bool runOnFunction(llvm::Function& function) override {
    bool changed = false;
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* store = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (store == nullptr || store->getIntrinsicID() != llvm::Intrinsic::masked_store) continue;
      const std::optional<unsigned> lane = lone_lane_of(store->getArgOperand(2));
      if (!lane) continue;
      llvm::IRBuilder<> ir(store);
      llvm::Value* element = ir.CreateExtractElement(store->getArgOperand(0), *lane);
      ir.CreateAlignedStore(element, ir.CreateConstGEP1_32(element->getType(), store->getArgOperand(1), *lane),
                            llvm::Align(1));
      store->eraseFromParent();
      changed = true;
    }
    return changed;
  }

 private:
  static inline char id_ = 0;  // Its address names the pass.
};

}  // namespace

llvm::Pass* create_lone_lane_pass() { return new LoneLanePass; }

}  // namespace tilewright
