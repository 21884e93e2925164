// LLVM instructions for the IR's operators. A value is a scalar or a vector, and scalars are broadcast as needed.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"
#include "target/instructions.h"

namespace tilewright {

class ValueBuilder {
 public:
  explicit ValueBuilder(llvm::LLVMContext& context) : ir(context) {}

  // In registers a bool is one bit, and a 16-bit float is its bits.
  llvm::Type* type(DType element, unsigned lanes = 0);
  // Zero for a scalar.
  static unsigned lanes_of(const llvm::Value* value);
  llvm::Value* broadcast(llvm::Value* value, unsigned lanes);

  llvm::Value* constant(const Expr& value);
  llvm::Value* lane_numbers(DType element, unsigned lanes);
  llvm::Value* cast(DType to, DType from, llvm::Value* x);
  llvm::Value* select(llvm::Value* condition, llvm::Value* a, llvm::Value* b);
  llvm::Value* multiply_add(llvm::Value* a, llvm::Value* b, llvm::Value* c);
  // c + row.dot(a, b). With `centres`, 128 is first taken off each byte of a.
  llvm::Value* dot_add(const Instruction& row, bool centres, llvm::Value* a, llvm::Value* b, llvm::Value* c);
  // `c` plus several dot products, for an instruction whose sums have to be widened: see Instruction::longest_run.
  llvm::Value* dot_run(const Instruction& row, llvm::ArrayRef<std::pair<llvm::Value*, llvm::Value*>> factors,
                       llvm::Value* c);
  // By its name after "llvm.".
  llvm::Value* intrinsic(std::string_view name, llvm::Type* result, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* nearest_int32(llvm::Value* x);
  llvm::Value* unary(Op op, DType element, llvm::Value* x);
  llvm::Value* binary(Op op, DType element, llvm::Value* a, llvm::Value* b);
  llvm::Value* across_lanes(Reducer reducer, DType element, llvm::Value* vector);
  llvm::Value* interleaved(llvm::Value* even, llvm::Value* odd);
  // Twice as many lanes, with a zero after each, and back.
  llvm::Value* spaced(llvm::Value* vector);
  llvm::Value* even_lanes(llvm::Value* vector);
  // The four columns of rows of four. Each has a lane for each row.
  std::array<llvm::Value*, 4> columns_of(llvm::ArrayRef<llvm::Value*> rows);
  // Calls a function of two doubles for each lane.
  llvm::Value* call(llvm::Value* function, llvm::Value* x, llvm::Value* y);

  llvm::IRBuilder<> ir;

 private:
  // The first lanes, or the lanes repeated.
  llvm::Value* resized(llvm::Value* value, unsigned lanes);
  llvm::Value* centred(llvm::Value* words, unsigned lanes);
  llvm::Value* as_float_word(llvm::Value* word);
  llvm::Value* as_halves(llvm::Value* bits);
  llvm::Value* float_binary(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* integer_binary(Op op, bool has_sign, llvm::Value* a, llvm::Value* b);
  llvm::Value* divide(Op op, bool has_sign, llvm::Value* a, llvm::Value* b);
};

}  // namespace tilewright
