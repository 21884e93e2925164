// The meaning of ComputeSize, which is that of the same operations in ir/expr.h.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/core/bytecode.h"
#include "runtime/core/kernel_abi.h"
#include "support/arithmetic.h"

namespace tilewright::bytecode {
namespace {

std::int64_t from_real(DType type, double value) {
  if (type == DType::kBool) return value != 0 ? 1 : 0;
  if (is_float(type)) return std::bit_cast<std::int64_t>(type == DType::kFloat64 ? value : static_cast<float>(value));
  return std::abs(value) < 0x1p63 ? static_cast<std::int64_t>(value) : std::numeric_limits<std::int64_t>::min();
}

std::int64_t from_integer(DType type, std::int64_t value) {
  if (type == DType::kBool || is_float(type)) return from_real(type, static_cast<double>(value));
  const std::int64_t spare_bits = 64 - 8 * bytes_of(type);
  const std::uint64_t shifted = static_cast<std::uint64_t>(value) << spare_bits;
  return is_signed(type) ? static_cast<std::int64_t>(shifted) >> spare_bits
                         : static_cast<std::int64_t>(shifted >> spare_bits);
}

// What integers and reals have in common.
template <typename T>
T compare(SizeOp op, T a, T b) {
  switch (op) {
    case SizeOp::kMin:
      return std::min(a, b);
    case SizeOp::kMax:
      return std::max(a, b);
    case SizeOp::kEq:
      return a == b;
    case SizeOp::kLt:
      return a < b;
    default:
      return a <= b;
  }
}

double real_result(SizeOp op, double a, double b, std::int64_t function) {
  switch (op) {
    case SizeOp::kCast:
      return a;
    case SizeOp::kAdd:
      return a + b;
    case SizeOp::kSub:
      return a - b;
    case SizeOp::kMul:
      return a * b;
    case SizeOp::kDiv:
      return a / b;
    case SizeOp::kSqrt:
      return std::sqrt(a);
    case SizeOp::kFloor:
      return std::floor(a);
    case SizeOp::kCeil:
      return std::ceil(a);
    case SizeOp::kRound:
      return std::nearbyint(a);
    case SizeOp::kMath:
      return math_table()[static_cast<std::size_t>(function)](a, b);
    default:
      return compare(op, a, b);
  }
}

std::int64_t integer_result(SizeOp op, std::int64_t a, std::int64_t b) {
  const auto a_bits = static_cast<std::uint64_t>(a);
  const auto b_bits = static_cast<std::uint64_t>(b);
  switch (op) {
    case SizeOp::kCast:
      return a;
    case SizeOp::kAdd:
      return static_cast<std::int64_t>(a_bits + b_bits);
    case SizeOp::kSub:
      return static_cast<std::int64_t>(a_bits - b_bits);
    case SizeOp::kMul:
      return static_cast<std::int64_t>(a_bits * b_bits);
    case SizeOp::kDiv:
      return b == 0 || b == -1 ? floor_div(a, b) : a / b;
    case SizeOp::kFloorDiv:
      return floor_div(a, b);
    case SizeOp::kFloorMod:
      return floor_mod(a, b);
    case SizeOp::kAnd:
      return a & b;
    case SizeOp::kOr:
      return a | b;
    case SizeOp::kXor:
      return a ^ b;
    case SizeOp::kShiftLeft:
      return b_bits < 64 ? static_cast<std::int64_t>(a_bits << b_bits) : 0;
    case SizeOp::kShiftRight:
      return a >> std::min<std::uint64_t>(b_bits, 63);
    default:
      return compare(op, a, b);
  }
}

}  // namespace

std::int64_t evaluate(const ComputeSize& compute, std::span<const std::int64_t> sizes) {
  const std::int64_t a = sizes[compute.a];
  const std::int64_t b = sizes[compute.b];
  const std::int64_t c = sizes[compute.c];
  if (compute.op == SizeOp::kSelect) return a != 0 ? b : c;
  if (!is_float(compute.operand_type)) return from_integer(compute.type, integer_result(compute.op, a, b));
  return from_real(compute.type, real_result(compute.op, std::bit_cast<double>(a), std::bit_cast<double>(b), c));
}

}  // namespace tilewright::bytecode
