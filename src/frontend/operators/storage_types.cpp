#include "frontend/operators/storage_types.h"

#include <cmath>
#include <limits>

namespace tilewright::frontend {
namespace {

constexpr int kMantissaBits = 23;  // Of float32.
constexpr int kBias = 127;

// A sign-magnitude float format, whose magnitudes order as integers.
struct SmallFloat {
  int sign = 0x80;
  int mantissa_bits = 0;
  int bias = 0;
  int largest = 0;   // The last finite magnitude.
  int overflow = 0;  // The code for an overflow, unless it saturates.
  int nan = 0;
  bool has_infinity = false;

  // The FNUZ formats use that code for their only NaN.
  bool lacks_negative_zero() const { return nan == 0x80; }
};

std::optional<SmallFloat> small_float(DType type) {
  switch (type) {
    case DType::kFloat8E4M3FN:
      return SmallFloat{.mantissa_bits = 3, .bias = 7, .largest = 0x7e, .overflow = 0x7f, .nan = 0x7f};
    case DType::kFloat8E4M3FNUZ:
      return SmallFloat{.mantissa_bits = 3, .bias = 8, .largest = 0x7f, .overflow = 0x80, .nan = 0x80};
    case DType::kFloat8E5M2:
      return SmallFloat{
          .mantissa_bits = 2, .bias = 15, .largest = 0x7b, .overflow = 0x7c, .nan = 0x7e, .has_infinity = true};
    case DType::kFloat8E5M2FNUZ:
      return SmallFloat{.mantissa_bits = 2, .bias = 16, .largest = 0x7f, .overflow = 0x80, .nan = 0x80};
    case DType::kFloat6E2M3:
      return SmallFloat{.sign = 0x20, .mantissa_bits = 3, .bias = 1, .largest = 0x1f, .overflow = 0x1f, .nan = 0x20};
    case DType::kFloat6E3M2:
      return SmallFloat{.sign = 0x20, .mantissa_bits = 2, .bias = 3, .largest = 0x1f, .overflow = 0x1f, .nan = 0x20};
    case DType::kFloat4E2M1:
      return SmallFloat{.sign = 0x8, .mantissa_bits = 1, .bias = 1, .largest = 0x7, .overflow = 0x7, .nan = 0x8};
    default:
      return std::nullopt;
  }
}

double value_of(DType type, int code) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const std::optional<SmallFloat> format = small_float(type);
  if (!format) return code == 0xff ? kNan : std::ldexp(1, code - kBias);
  const int magnitude = code & (format->sign - 1);
  const double sign = (code & format->sign) != 0 ? -1 : 1;
  if (format->has_infinity && magnitude == format->overflow) return sign * INFINITY;
  if (magnitude > format->largest || (format->lacks_negative_zero() && code == format->nan)) return kNan;
  const int exponent = magnitude >> format->mantissa_bits;
  const int implied_one = 1 << format->mantissa_bits;
  const int significand = magnitude % implied_one + (exponent > 0 ? implied_one : 0);
  return sign * std::ldexp(significand, std::max(exponent, 1) - format->bias - format->mantissa_bits);
}

Expr shifted_down(const Expr& bits, int count) { return binary(Op::kShiftRight, bits, count); }
Expr masked(const Expr& bits, std::int64_t mask) { return binary(Op::kAnd, bits, mask); }
Expr code(int value) { return Expr::integer(DType::kInt32, value); }

Expr encode(const Expr& x, const SmallFloat& format, bool saturate) {
  // Adding just under half an ulp, plus the lowest bit that is kept, rounds to nearest with ties to even.
  const int dropped = kMantissaBits - format.mantissa_bits;
  const Expr bits = bitcast(DType::kInt32, abs(x));
  const Expr rounded =
      shifted_down(bits + ((1 << (dropped - 1)) - 1) + masked(shifted_down(bits, dropped), 1), dropped);
  const Expr normal = rounded - ((kBias - format.bias) << format.mantissa_bits);
  const Expr subnormal =
      cast(DType::kInt32, unary(Op::kRound, abs(x) * std::ldexp(1, format.mantissa_bits + format.bias - 1)));
  const Expr exact = select(abs(x) < std::ldexp(1, 1 - format.bias), subnormal, normal);
  const Expr magnitude = min(exact, saturate ? format.largest : format.overflow);

  const Expr has_sign = bitcast(DType::kInt32, x) < 0 && (format.lacks_negative_zero() ? ne(magnitude, 0) : Expr(true));
  return select(eq(x, x), binary(Op::kOr, magnitude, select(has_sign, code(format.sign), 0)), format.nan);
}

Expr encode_power_of_two(const Expr& x, const Narrowing& narrowing) {
  constexpr std::array kAddedBeforeTruncating{(1 << kMantissaBits) - 1, 0, 1 << (kMantissaBits - 1)};
  const Expr bits =
      bitcast(DType::kInt32, abs(x)) + kAddedBeforeTruncating[static_cast<std::size_t>(narrowing.rounding)];
  const Expr is_smallest = abs(x) <= std::ldexp(1, -kBias);
  const Expr exponent = select(is_smallest, 0, shifted_down(bits, kMantissaBits));
  if (narrowing.saturate) return select(eq(x, x), min(exponent, 0xfe), 0xff);
  return select(abs(x) >= std::ldexp(1, -kBias), exponent, 0xff);
}

}  // namespace

std::optional<Interval> integer_range(DType type) {
  const auto of_bits = [](std::int64_t bits, bool has_sign) {
    const std::int64_t least = has_sign ? -(std::int64_t{1} << (bits - 1)) : 0;
    return Interval{least, least + (std::int64_t{1} << bits) - 1};
  };
  if (type == DType::kInt4 || type == DType::kUInt4) return of_bits(4, type == DType::kInt4);
  if (type == DType::kInt2 || type == DType::kUInt2) return of_bits(2, type == DType::kInt2);
  if (is_integer(type) && bytes_of(type) <= 4) return of_bits(8 * bytes_of(type), is_signed(type));
  return std::nullopt;
}

Expr as_number(const Node& node, const Expr& stored) {
  const DType type = stored.type();
  if (is_half(type)) return cast(DType::kFloat32, stored);
  if (facts_of(type).kind != TypeKind::kOpaque) return stored;
  const Expr byte = bitcast(DType::kUInt8, stored);
  if (const std::optional<Interval> range = integer_range(type)) {
    return masked(cast(DType::kInt32, byte) - range->min, range->max - range->min) + range->min;
  }
  constexpr int kCodes = 256;
  const Array values(DType::kFloat32, {kCodes});
  for (int code = 0; code < kCodes; ++code) values.set_real(code, value_of(type, code));
  return node.builder().constant(values)({checked_index(cast(DType::kInt64, byte), kCodes)});
}

Expr as_stored(const Expr& number, DType type, const Narrowing& narrowing) {
  if (facts_of(type).kind != TypeKind::kOpaque) return cast(type, number);
  const auto stored = [&](const Expr& bits) { return bitcast(type, cast(DType::kUInt8, bits)); };
  if (const std::optional<Interval> range = integer_range(type)) {
    return stored(masked(cast(DType::kInt32, number), range->max - range->min));
  }
  const Expr real = cast(DType::kFloat32, number);
  const std::optional<SmallFloat> format = small_float(type);
  return stored(format ? encode(real, *format, narrowing.saturate) : encode_power_of_two(real, narrowing));
}

}  // namespace tilewright::frontend
