#include "link/size_compiler.h"

#include <algorithm>
#include <bit>
#include <map>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using bytecode::SizeId;
using bytecode::SizeOp;

SizeOp size_op(const Expr& expr) {
  static const std::map<Op, SizeOp> kSame{
      {Op::kCast, SizeOp::kCast},
      {Op::kSelect, SizeOp::kSelect},
      {Op::kAdd, SizeOp::kAdd},
      {Op::kSub, SizeOp::kSub},
      {Op::kMul, SizeOp::kMul},
      {Op::kDiv, SizeOp::kDiv},
      {Op::kFloorDiv, SizeOp::kFloorDiv},
      {Op::kFloorMod, SizeOp::kFloorMod},
      {Op::kMin, SizeOp::kMin},
      {Op::kMax, SizeOp::kMax},
      {Op::kEq, SizeOp::kEq},
      {Op::kLt, SizeOp::kLt},
      {Op::kLe, SizeOp::kLe},
      {Op::kAnd, SizeOp::kAnd},
      {Op::kOr, SizeOp::kOr},
      {Op::kXor, SizeOp::kXor},
      {Op::kShiftLeft, SizeOp::kShiftLeft},
      {Op::kShiftRight, SizeOp::kShiftRight},
      {Op::kSqrt, SizeOp::kSqrt},
      {Op::kFloor, SizeOp::kFloor},
      {Op::kCeil, SizeOp::kCeil},
      {Op::kRound, SizeOp::kRound},
      {Op::kMath, SizeOp::kMath},
  };
  const auto found = kSame.find(expr.op());
  if (found == kSame.end()) throw InternalError(concat("the size ", expr, " cannot be computed here"));
  return found->second;
}

}  // namespace

SizeCompiler::Scope::~Scope() {
  for (; sizes_.scoped_.size() > outer_count_; sizes_.scoped_.pop_back())
    sizes_.registers_.erase(sizes_.scoped_.back());
}

SizeId SizeCompiler::fresh(Known known) {
  known_.push_back(known);
  program_.sizes.push_back(0);
  return static_cast<SizeId>(known_.size() - 1);
}

void SizeCompiler::bind(const Expr& symbol, SizeId id) {
  remember(symbol, id);
  program_.symbols.emplace_back(symbol->name, id);
}

SizeId SizeCompiler::compile(const Expr& expr) {
  if (const auto found = registers_.find(expr); found != registers_.end()) return found->second;
  const SizeId id = translate(expr);
  remember(expr, id);
  return id;
}

bytecode::SizeIds SizeCompiler::compile(const Exprs& exprs) {
  bytecode::SizeIds ids;
  for (const Expr& expr : exprs) ids.push_back(compile(expr));
  return ids;
}

void SizeCompiler::copy(SizeId from, SizeId to) {
  program_.body.emplace_back(bytecode::ComputeSize{.result = to, .a = from});
}

SizeId SizeCompiler::translate(const Expr& expr) {
  const DType type = expr.type();
  const auto with_constant = [&](SizeOp op, std::int64_t constant) {
    return emit({op, type, type, 0, compile(Expr::integer(type, constant)), compile(expr[0])});
  };
  switch (expr.op()) {
    case Op::kConstant: {
      const SizeId id = fresh(Known::kAlways);
      program_.sizes[id] = is_float(type) ? std::bit_cast<std::int64_t>(expr->real) : expr->integer;
      return id;
    }
    case Op::kSum: {
      SizeId total = compile(expr->integer);
      for (std::size_t k = 0; k < expr->operands.size(); ++k) {
        SizeId term = compile(expr[k]);
        if (expr->coefficients[k] != 1) term = apply(SizeOp::kMul, term, compile(expr->coefficients[k]));
        total = apply(SizeOp::kAdd, total, term);
      }
      return total;
    }
    case Op::kNot:
      return with_constant(SizeOp::kXor, type == DType::kBool ? 1 : -1);
    case Op::kNeg:
      return with_constant(SizeOp::kSub, 0);
    case Op::kAbs:
      return compile(max(expr[0], -expr[0]));
    default: {
      const SizeOp op = size_op(expr);
      bytecode::SizeIds operands = compile(expr->operands);
      operands.resize(3, compile(op == SizeOp::kMath ? expr->integer : 0));
      return emit({op, type, expr[0].type(), 0, operands[0], operands[1], operands[2]});
    }
  }
}

SizeId SizeCompiler::emit(bytecode::ComputeSize compute) {
  const Known when = std::max({Known::kInPrologue, known(compute.a), known(compute.b), known(compute.c)});
  compute.result = fresh(when);
  (when == Known::kInPrologue ? program_.prologue : program_.body).emplace_back(compute);
  return compute.result;
}

void SizeCompiler::remember(const Expr& expr, SizeId id) {
  registers_[expr] = id;
  if (known(id) == Known::kInBody) scoped_.push_back(expr);
}

}  // namespace tilewright
