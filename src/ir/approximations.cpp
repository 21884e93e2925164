#include "ir/approximations.h"

#include <cmath>
#include <ranges>

namespace tilewright {

// Half a step is added as a float, so a NaN stays one whatever its bits are. The sum may not carry into the exponent,
// or the lowest float, which masks are made of, would become an infinity.
Expr bits_of_nearest_bfloat16(const Expr& x) {
  if (x.op() == Op::kCast && x[0].type() == DType::kBFloat16)
    return cast(DType::kUInt32, bitcast(DType::kUInt16, x[0]));
  const Expr bits = bitcast(DType::kUInt32, x);
  const Expr power_of_two = bitcast(DType::kFloat32, binary(Op::kAnd, bits, 0xff800000));
  const Expr rounded = bitcast(DType::kUInt32, x + power_of_two * 0x1p-8F);
  return binary(Op::kShiftRight, min(rounded, binary(Op::kOr, bits, 0x007fffff)), 16);
}

Expr polynomial(const Expr& x, std::span<const float> coefficients) {
  Expr value = coefficients.back();
  for (const float coefficient : coefficients | std::views::reverse | std::views::drop(1))
    value = value * x + coefficient;
  return value;
}

Expr saturating(const Expr& x, float limit, std::span<const float> numerator, std::span<const float> denominator) {
  const Expr bounded = clamp(x, -limit, limit);
  const Expr square = bounded * bounded;
  return clamp(bounded * polynomial(square, numerator) / polynomial(square, denominator), -1, 1);
}

Expr without_division(const Expr& x) {
  const auto divisor = static_cast<float>(x.op() == Op::kDiv ? x[1].as_real().value_or(0) : 0);
  return std::isnormal(divisor) ? x[0] * (1 / divisor) : x;
}

Expr exp_up_to_zero(const Expr& x) {
  constexpr float kLeast = -87;
  const Expr bounded = select(x < kLeast, kLeast, x);
  const Expr rounded = bounded * std::numbers::log2e_v<float> + (kRounder + kExponentBias);
  const Expr n = rounded - (kRounder + kExponentBias);
  const Expr power = bitcast(DType::kFloat32, binary(Op::kShiftLeft, bitcast(DType::kInt32, rounded), kMantissaBits));
  return select(x < kLeast, 0.0F, polynomial(n * -kLn2Low + (n * -kLn2High + bounded), kExp) * power);
}

}  // namespace tilewright
