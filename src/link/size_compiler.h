// Turns expressions of sizes into bytecode, and computes each distinct one once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"
#include "runtime/core/bytecode.h"

namespace tilewright {

class SizeCompiler {
 public:
  // When a register gets its value. Each size is computed as early as its operands allow.
  enum class Known : std::uint8_t { kAlways, kInPrologue, kInBody };

  // Around instructions that may be skipped or repeated: what they compute or bind is forgotten after them.
  class Scope {
   public:
    explicit Scope(SizeCompiler& sizes) : sizes_(sizes), outer_count_(sizes.scoped_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    SizeCompiler& sizes_;
    std::size_t outer_count_;
  };

  // Register 0 holds zero, for the operands that an instruction does not use.
  explicit SizeCompiler(bytecode::Program& program) : program_(program) { compile(0); }

  bytecode::SizeId fresh(Known known = Known::kInBody);
  Known known(bytecode::SizeId id) const { return known_[id]; }

  bool is_unbound(const Expr& extent) const { return extent.op() == Op::kSize && !registers_.contains(extent); }
  void bind(const Expr& symbol, bytecode::SizeId id);

  bytecode::SizeId compile(const Expr& expr);
  bytecode::SizeIds compile(const Exprs& exprs);

  // On int64 registers.
  bytecode::SizeId apply(bytecode::SizeOp op, bytecode::SizeId a, bytecode::SizeId b) {
    return emit({.op = op, .a = a, .b = b});
  }
  void copy(bytecode::SizeId from, bytecode::SizeId to);

 private:
  bytecode::SizeId translate(const Expr& expr);
  bytecode::SizeId emit(bytecode::ComputeSize compute);
  void remember(const Expr& expr, bytecode::SizeId id);

  bytecode::Program& program_;
  std::vector<Known> known_;
  std::unordered_map<Expr, bytecode::SizeId> registers_;
  Exprs scoped_;
};

}  // namespace tilewright
