// Turns expressions of sizes into a plan's instructions, each distinct one once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/expr.h"
#include "runtime/core/plan.h"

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
  explicit SizeCompiler(plan::Plan& plan) : plan_(plan) { compile(0); }

  plan::SizeId fresh(Known known = Known::kInBody);
  Known known(plan::SizeId id) const { return known_[id]; }

  bool is_unbound(const Expr& extent) const { return extent.op() == Op::kSize && !registers_.contains(extent); }
  void bind(const Expr& symbol, plan::SizeId id);

  plan::SizeId compile(const Expr& expr);
  plan::SizeIds compile(const Exprs& exprs);

  // On int64 registers.
  plan::SizeId apply(plan::SizeOp op, plan::SizeId a, plan::SizeId b) { return emit({.op = op, .a = a, .b = b}); }
  void copy(plan::SizeId from, plan::SizeId to);

 private:
  plan::SizeId translate(const Expr& expr);
  plan::SizeId emit(plan::ComputeSize compute);
  void remember(const Expr& expr, plan::SizeId id);

  plan::Plan& plan_;
  std::vector<Known> known_;
  std::unordered_map<Expr, plan::SizeId> registers_;
  Exprs scoped_;
};

}  // namespace tilewright
