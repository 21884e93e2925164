#include "codegen/expansions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "codegen/wide_math.h"
#include "ir/algebra.h"
#include "ir/approximations.h"

namespace tilewright {
namespace {

// Minimax fits of the relative error, lowest power first. Each is within 1e-7 before rounding.
constexpr std::array kErfNumerator{1.128379148e+00F, 1.896675219e-01F, 5.266817741e-02F,
                                   3.738376646e-03F, 2.850629988e-04F, 2.066469405e-06F};
constexpr std::array kErfDenominator{
    1.0F, 5.014212463e-01F, 1.138192486e-01F, 1.491433818e-02F, 1.157383792e-03F, 3.827002264e-05F};
constexpr std::array kTanhNumerator{1.0F, 1.338102697e-01F, 3.495589675e-03F, 2.060910620e-05F, 1.335469134e-08F};
constexpr std::array kTanhDenominator{1.0F, 4.671434257e-01F, 2.587698818e-02F, 3.285637283e-04F, 7.776571215e-07F};

Expr shift_left(const Expr& x, int bits) { return binary(Op::kShiftLeft, x, bits); }
Expr shift_right(const Expr& x, int bits) { return binary(Op::kShiftRight, x, bits); }
Expr masked(const Expr& x, std::int64_t mask) { return binary(Op::kAnd, x, mask); }
Expr either(const Expr& a, const Expr& b) { return binary(Op::kOr, a, b); }
Expr bits_of(const Expr& x) { return bitcast(DType::kInt32, x); }
Expr float_of(const Expr& bits) { return bitcast(DType::kFloat32, bits); }

// e^x as fraction * 2^n, where the low bits of `rounded` hold n plus the exponent's bias.
struct Exponential {
  Exponential(const Expr& x, const InstructionSet& instructions)
      : rounded(x * std::numbers::log2e_v<float> + (kRounder + kExponentBias)) {
    // A fused product needs no two parts of ln 2.
    const Expr n = rounded - (kRounder + kExponentBias);
    const bool is_fused = instructions.fuses_multiply_add && reads_memory(x);
    const Expr rest = is_fused ? n * -std::numbers::ln2_v<float> + x : n * -kLn2Low + (n * -kLn2High + x);
    fraction = polynomial(rest, kExp);
  }

  Expr rounded;
  Expr fraction;
};

Expr vector_exp(const Expr& x, const InstructionSet& instructions) {
  // Masked attention scores are very negative and common, so they must not produce denormals, which are slow.
  const Expr vanishes = x < -104.0F;
  const Exponential e(select(vanishes, 0, min(x, 89.0F)), instructions);
  // Two factors, since 2^n alone may overflow or be denormal.
  const Expr twice_biased = bits_of(e.rounded) - bits_of(kRounder - kExponentBias);
  const Expr half = shift_right(twice_biased, 1);
  const Expr result =
      e.fraction * float_of(shift_left(half, kMantissaBits)) * float_of(shift_left(twice_biased - half, kMantissaBits));
  return select(vanishes, 0, result);
}

Expr times_sigmoid(const Expr& factor, const Expr& x, const InstructionSet& instructions) {
  // At 89 the power of two is infinite, so the result is exactly zero.
  const Exponential e(-clamp(x, -89.0F, 80.0F), instructions);
  return factor / (e.fraction * float_of(shift_left(bits_of(e.rounded), kMantissaBits)) + 1);
}

Expr widen_float16(const Expr& half) {
  const Expr bits = cast(DType::kInt32, bitcast(DType::kUInt16, half));
  const Expr shifted = shift_left(masked(bits, 0x7fff), 13);
  const Expr magnitude =
      select(shifted >= 0x7c00 << 13, either(shifted, 0x7f800000), bits_of(float_of(shifted) * 0x1p112F));
  return float_of(either(magnitude, shift_left(masked(bits, 0x8000), 16)));
}

// Drops the low bits of a positive number, rounding to nearest, ties to even.
Expr rounded_shift(const Expr& bits, int dropped) {
  return shift_right(bits + ((1 << (dropped - 1)) - 1) + masked(shift_right(bits, dropped), 1), dropped);
}

Expr narrow(DType type, const Expr& x) {
  const Expr size = abs(x);
  const Expr bits = bits_of(size);
  Expr magnitude = rounded_shift(bits, 16);
  if (type == DType::kFloat16) {
    const Expr denormal = bits_of(size + 0.5F) - bits_of(0.5F);
    const Expr normal = min(rounded_shift(bits, 13) - (112 << 10), 0x7c00);
    magnitude = select(size < 0x1p-14F, denormal, normal);
  }
  const Expr sign = masked(shift_right(bits_of(x), 16), 0x8000);
  return bitcast(type, cast(DType::kUInt16, either(sign, select(eq(x, x), magnitude, 0x7fff))));
}

std::optional<Expr> expand_cast(DType to, const Expr& x, const InstructionSet& instructions) {
  const DType from = x.type();
  if (!is_half(from) && !is_half(to)) return std::nullopt;
  if (from != DType::kFloat32 && to != DType::kFloat32) return cast(to, cast(DType::kFloat32, x));
  if (instructions.converts_float16 && (from == DType::kFloat16 || to == DType::kFloat16)) return std::nullopt;
  if (is_half(to)) return narrow(to, x);
  if (from == DType::kFloat16) return widen_float16(x);
  return float_of(shift_left(cast(DType::kInt32, bitcast(DType::kUInt16, x)), 16));
}

Expr expand_rounding(Op op, const Expr& x) {
  const double whole = x.type() == DType::kFloat32 ? 0x1p23 : 0x1p52;
  const Expr size = abs(x) + whole - whole;
  Expr nearest = select(abs(x) < whole, select(x < 0, -size, size), x);
  if (op == Op::kRound) return nearest;
  return op == Op::kFloor ? select(nearest > x, nearest - 1, nearest) : select(nearest < x, nearest + 1, nearest);
}

std::optional<Expr> expand_math(const Expr& call, const InstructionSet& instructions) {
  if (call.type() != DType::kFloat32) return std::nullopt;
  switch (call->function()) {
    case MathFunction::kExp:
      return vector_exp(call[0], instructions);
    case MathFunction::kErf:
      return saturating(without_division(call[0]), 4.3F, kErfNumerator, kErfDenominator);
    case MathFunction::kTanh:
      return saturating(call[0], 11.0F, kTanhNumerator, kTanhDenominator);
    default:
      return in_wide_arithmetic(call);
  }
}

}  // namespace

std::optional<Expr> expansion_of(const Expr& expr, const InstructionSet& instructions) {
  switch (expr.op()) {
    case Op::kMath:
      return expand_math(expr, instructions);
    case Op::kSigmoid:
      return expr.type() == DType::kFloat32 ? times_sigmoid(1, expr[0], instructions) : 1 / (1 + exp(-expr[0]));
    case Op::kMul:
      if (expr.type() != DType::kFloat32 || expr[1].op() != Op::kSigmoid) return std::nullopt;
      return times_sigmoid(expr[0], expr[1][0], instructions);
    case Op::kCast:
      return expand_cast(expr.type(), expr[0], instructions);
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return instructions.rounds ? std::nullopt : std::optional(expand_rounding(expr.op(), expr[0]));
    default:
      return std::nullopt;
  }
}

}  // namespace tilewright
