#include "ir/fold.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/arithmetic.h"
#include "support/array.h"
#include "support/error.h"

namespace tilewright {
namespace {

Expr fold_real(Op op, DType type, double a, double b) {
  switch (op) {
    case Op::kAdd:
      return Expr::real(type, a + b);
    case Op::kSub:
      return Expr::real(type, a - b);
    case Op::kMul:
      return Expr::real(type, a * b);
    case Op::kDiv:
      return Expr::real(type, a / b);
    case Op::kMin:
      return Expr::real(type, a < b || std::isnan(a) ? a : b);
    case Op::kMax:
      return Expr::real(type, a > b || std::isnan(a) ? a : b);
    case Op::kEq:
      return a == b;
    case Op::kLt:
      return a < b;
    case Op::kLe:
      return a <= b;
    default:
      throw InternalError("an integer operator was applied to floats");
  }
}

// Any integer type fits in 128 bits with its sign, and the result is wrapped on the way back.
__int128 widened(const Expr& value) {
  return is_signed(value.type()) ? __int128{value->integer} : __int128{static_cast<std::uint64_t>(value->integer)};
}

__int128 fold_integer(Op op, __int128 a, __int128 b) {
  const auto low_bits = [](__int128 x) { return static_cast<std::uint64_t>(x); };
  const bool rounded_up = b != 0 && a % b != 0 && (a < 0) != (b < 0);
  const bool shifts_all_out = b < 0 || b >= 64;
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return static_cast<std::int64_t>(low_bits(a * static_cast<std::int64_t>(b)));
    case Op::kDiv:
      return b == 0 ? 0 : a / b;
    case Op::kFloorDiv:
      return b == 0 ? 0 : a / b - (rounded_up ? 1 : 0);
    case Op::kFloorMod:
      return b == 0 ? 0 : a % b + (rounded_up ? b : 0);
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftLeft:
      return shifts_all_out ? 0 : low_bits(a) << b;
    case Op::kShiftRight:
      return a >> (shifts_all_out ? 64 : b);
    default:
      throw InternalError("not a binary operator");
  }
}

}  // namespace

Expr fold_cast(DType type, const Expr& value) {
  if (is_float(value.type())) return Expr::real(type, value->real);
  return is_float(type) ? Expr::real(type, static_cast<double>(widened(value))) : Expr::integer(type, value->integer);
}

Expr fold_bitcast(DType type, const Expr& value) {
  const Array from(value.type(), {});
  const Array to(type, {});
  is_float(value.type()) ? from.set_real(0, value->real) : from.set_integer(0, value->integer);
  std::ranges::copy(from.bytes(), to.bytes().begin());
  return is_float(type) ? Expr::real(type, to.real_at(0)) : Expr::integer(type, to.integer_at(0));
}

Expr fold_unary(Op op, const Expr& value) {
  const DType type = value.type();
  if (!is_float(type)) {
    if (op == Op::kNot) return type == DType::kBool ? Expr(value.is(0)) : Expr::integer(type, ~value->integer);
    const bool negates = op == Op::kNeg || (op == Op::kAbs && widened(value) < 0);
    return negates ? Expr::integer(type, static_cast<std::int64_t>(-widened(value))) : value;
  }
  const double x = value->real;
  switch (op) {
    case Op::kNeg:
      return Expr::real(type, -x);
    case Op::kAbs:
      return Expr::real(type, std::abs(x));
    case Op::kSqrt:
      return Expr::real(type, std::sqrt(x));
    case Op::kFloor:
      return Expr::real(type, std::floor(x));
    case Op::kCeil:
      return Expr::real(type, std::ceil(x));
    case Op::kRound:
      return Expr::real(type, std::nearbyint(x));
    case Op::kSigmoid:
      return Expr::real(type, 1 / (1 + std::exp(-x)));
    default:
      throw InternalError("not a unary operator on floats");
  }
}

Expr fold_binary(Op op, const Expr& a, const Expr& b) {
  if (is_float(a.type())) return fold_real(op, a.type(), a->real, b->real);
  if (op == Op::kEq) return widened(a) == widened(b);
  if (op == Op::kLt) return widened(a) < widened(b);
  if (op == Op::kLe) return widened(a) <= widened(b);
  return Expr::integer(a.type(), static_cast<std::int64_t>(fold_integer(op, widened(a), widened(b))));
}

}  // namespace tilewright
