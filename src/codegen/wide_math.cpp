#include "codegen/wide_math.h"

#include <array>
#include <limits>
#include <numbers>

namespace tilewright {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int kWideMantissaBits = 52;
constexpr int kWideExponentBias = 1023;

Expr wide(const Expr& x) { return cast(DType::kFloat64, x); }
Expr bits_of(const Expr& x) { return bitcast(DType::kUInt64, x); }
Expr from_bits(const Expr& bits) { return bitcast(DType::kFloat64, bits); }
Expr off_whole(const Expr& x) { return x - unary(Op::kRound, x); }

Expr with_sign_of(const Expr& x, const Expr& magnitude) {
  return from_bits(binary(Op::kOr, bits_of(magnitude), binary(Op::kXor, bits_of(x), bits_of(abs(x)))));
}

// The sum of coefficient(k) * x^k, for k below `terms`.
template <typename Coefficient>
Expr series(const Expr& x, int terms, const Coefficient& coefficient) {
  Expr total = coefficient(terms - 1);
  for (int k = terms - 2; k >= 0; --k) total = total * x + coefficient(k);
  return total;
}

double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }
double inverse_odd(int k) { return 1.0 / (2 * k + 1); }

// x / (2 pi) less the nearest whole number, however large x is. The parts of 1 / (2 pi) have 29 bits, so their
// products with a float are exact, and whole turns can be dropped from each (Payne and Hanek).
Expr turns_of(const Expr& x) {
  constexpr std::array kParts{0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90,
                              0x1.b81b6c52b3279p-119};
  Expr turns = off_whole(x * kParts.front());
  for (std::size_t k = 1; k + 1 < kParts.size(); ++k) turns = turns + off_whole(x * kParts[k]);
  return off_whole(x * kParts.back() + turns);
}

// Within a quarter of a turn from zero.
Expr sine_of_turns(const Expr& turns) {
  const Expr angle = turns * (2 * kPi);
  return angle * series(-angle * angle, 7, [](int k) { return inverse_factorial(2 * k + 1); });
}

Expr sine(const Expr& x) {
  const Expr turns = turns_of(x);
  return sine_of_turns(select(abs(turns) > 0.25, with_sign_of(turns, 0.5) - turns, turns));
}

Expr cosine(const Expr& x) { return sine_of_turns(0.25 - abs(turns_of(x))); }

Expr arctangent(const Expr& x) {
  constexpr double kTangentOfEighth = std::numbers::sqrt2 - 1;  // Of pi / 8.
  const Expr size = abs(x);
  const Expr is_steep = size > 1 / kTangentOfEighth;
  const Expr is_flat = size < kTangentOfEighth;
  const Expr rest =
      select(is_steep, -1.0, select(is_flat, size, size - 1)) / select(is_steep, size, select(is_flat, 1.0, size + 1));
  const Expr start = select(is_steep, kPi / 2, select(is_flat, 0.0, kPi / 4));
  return with_sign_of(x, rest * series(-rest * rest, 12, inverse_odd) + start);
}

Expr logarithm(const Expr& x) {
  // x is fraction * 2^n, with the fraction within a factor of the root of 2 from 1.
  const Expr biased = binary(Op::kShiftRight, bits_of(x * std::numbers::sqrt2), kWideMantissaBits);
  const Expr fraction = from_bits(bits_of(x) - binary(Op::kShiftLeft, biased - kWideExponentBias, kWideMantissaBits));
  const Expr n = from_bits(binary(Op::kOr, biased, bits_of(0x1p52))) - (0x1p52 + kWideExponentBias);
  const Expr ratio = (fraction - 1) / (fraction + 1);
  const Expr ordinary = ratio * 2 * series(ratio * ratio, 8, inverse_odd) + n * std::numbers::ln2;
  return select(x > 0, select(x < kInfinity, ordinary, x), select(eq(x, 0), -kInfinity, kNaN));
}

Expr exponential(const Expr& x) {
  constexpr double kFarPastFloats = 200;
  constexpr double kRounder = 0x1.8p52 + kWideExponentBias;
  const Expr bounded = clamp(x, -kFarPastFloats, kFarPastFloats);
  const Expr rounded = bounded * std::numbers::log2e + kRounder;
  const Expr rest = (rounded - kRounder) * -std::numbers::ln2 + bounded;
  return series(rest, 11, inverse_factorial) * from_bits(binary(Op::kShiftLeft, bits_of(rounded), kWideMantissaBits));
}

Expr power(const Expr& x, const Expr& y) {
  const Expr magnitude = select(eq(y, 0) || eq(abs(x), 1), 1.0, exponential(y * logarithm(abs(x))));
  const auto is_whole = [](const Expr& number) { return eq(unary(Op::kRound, number), number); };
  return select(is_whole(y), select(is_whole(y * 0.5), magnitude, with_sign_of(x, magnitude)),
                select(x < 0 && x > -kInfinity, kNaN, magnitude));
}

std::optional<Expr> formula_of(MathFunction function, const Expr& x, const Expr& y) {
  // Such a function equals a tiny x as a float, where its formula would cancel, or lose the sign of zero.
  const auto past = [&](double tiny, const Expr& formula) { return select(abs(x) < tiny, x, formula); };
  switch (function) {
    case MathFunction::kLog:
      return logarithm(x);
    case MathFunction::kLog1p:
      return past(0x1p-25, logarithm(x + 1));
    case MathFunction::kPow:
      return power(x, y);
    case MathFunction::kSin:
      return past(0x1p-13, sine(x));
    case MathFunction::kCos:
      return cosine(x);
    case MathFunction::kTan:
      return past(0x1p-13, sine(x) / cosine(x));
    case MathFunction::kAsin:
      return arctangent(x / sqrt((1 - x) * (1 + x)));
    case MathFunction::kAcos:
      return arctangent(sqrt((1 - x) / (1 + x))) * 2;
    case MathFunction::kAtan:
      return arctangent(x);
    case MathFunction::kSinh:
      return past(0x1p-13, (exponential(x) - 1 / exponential(x)) * 0.5);
    case MathFunction::kCosh:
      return (exponential(x) + 1 / exponential(x)) * 0.5;
    case MathFunction::kAsinh:
      return past(0x1p-13, with_sign_of(x, logarithm(abs(x) + sqrt(x * x + 1))));
    case MathFunction::kAcosh:
      return select(x < 1, kNaN, logarithm(x + sqrt(x * x - 1)));
    case MathFunction::kAtanh:
      return past(0x1p-13, logarithm((1 + x) / (1 - x)) * 0.5);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Expr> in_wide_arithmetic(const Expr& call) {
  return formula_of(call->function(), wide(call->operands.front()), wide(call->operands.back()))
      .transform([](const Expr& result) { return cast(DType::kFloat32, result); });
}

}  // namespace tilewright
