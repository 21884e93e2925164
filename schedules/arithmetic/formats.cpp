#include "schedules/arithmetic/formats.h"

#include <cmath>
#include <limits>
#include <ranges>

#include "ir/approximations.h"
#include "ir/stage.h"

namespace tilewright {
namespace {

using enum DType;

// A little less than the type holds, since steps and their inverses are rounded.
constexpr double kLargestShort = 32760;
constexpr double kLargestSum = 0x1p31 * 0.9999;
// One less than the type holds, since the zero is rounded too.
constexpr float kByteRange = 254;

Exprs with_span(Exprs axes, const Rows& rows) {
  if (rows.span) axes.push_back(*rows.span);
  return axes;
}

// Floats of one sign are ordered as their bits are, with the NaNs last. An integer maximum is one instruction, where
// one of floats that keeps NaNs is three.
Expr largest_bits(const Expr& bits, const Rows& rows) {
  return rows.keep(rows.axes, reduce(Reducer::kMax, with_span(rows.steps, rows), bits));
}

Expr largest_magnitude(const Rows& rows) {
  return bitcast(kFloat32, largest_bits(bitcast(kUInt32, abs(rows.value)), rows));
}

// In doubles, since the squares of floats can overflow or vanish.
Expr norm(const Rows& rows) {
  const Expr wide = cast(kFloat64, rows.value);
  const Expr squares = rows.keep(with_span(rows.axes, rows), sum(rows.steps, wide * wide));
  if (!rows.span) return sqrt(squares);
  const Expr most = rows.keep(rows.axes, reduce(Reducer::kMax, {*rows.span}, squares));
  return sqrt(max(most, 0) * cast(kFloat64, rows.taps));
}

// The step has an inverse even for a row of zeros, and is a NaN in place of an infinity.
Expr keep_step(const Expr& step, const Rows& rows) {
  return rows.keep(rows.axes, max(step * 0 + step, std::numeric_limits<float>::min()));
}

NarrowRows in_steps_of(const Expr& wanted, const Rows& rows) {
  const Expr step = keep_step(wanted, rows);
  const Expr inverse = rows.keep(rows.axes, 1 / step);
  return {.step = step, .number = [=](const Expr& x) { return bitcast(kUInt32, x * inverse + kRounder); }};
}

NarrowRows shorts_of_unit_norm(const Rows& rows) {
  return in_steps_of(cast(kFloat32, norm(rows) * (1 / kLargestShort)), rows);
}

// Weights get the norm that the other factor leaves, as far as their largest element allows.
NarrowRows shorts_of_weights(const Rows& rows) {
  const Expr length = rows.taps * product(extents_of(rows.steps));
  const double added_by_rounding = std::sqrt(static_cast<double>(length->integer)) / 2;
  const double largest_norm = kLargestSum / (kLargestShort + added_by_rounding) - added_by_rounding;
  const Expr by_norm = cast(kFloat32, norm(rows) * (1 / largest_norm));
  return in_steps_of(max(by_norm, largest_magnitude(rows) * (1 / kLargestShort)), rows);
}

NarrowRows bytes_from(float least_number, const Rows& rows) {
  const Expr highest = bitcast(kFloat32, max(largest_bits(bitcast(kInt32, rows.value), rows), 0));
  const Expr lowest = bitcast(kFloat32, max(largest_bits(bitcast(kUInt32, rows.value), rows), 0x80000000));
  const Expr step = keep_step(highest * (1 / kByteRange) - lowest * (1 / kByteRange), rows);
  const Expr inverse = rows.keep(rows.axes, 1 / step);
  const Expr rounder = rows.keep(rows.axes, -lowest * inverse + (kRounder + least_number));
  return {.step = step, .zero = rows.keep(rows.axes, rounder - kRounder), .number = [=](const Expr& x) {
            return bitcast(kUInt32, x * inverse + rounder);
          }};
}

NarrowRows signed_bytes(const Rows& rows) {
  NarrowRows narrow = narrow_to_full_range(kInt8, rows);
  const Expr number = bitcast(kInt32, narrow.number(rows.value)) - bitcast(kInt32, kRounder);
  narrow.negated_total = rows.keep(rows.axes, -cast(kFloat32, sum(rows.steps, number)));
  return narrow;
}

NarrowRows float16s(const Rows& rows) {
  constexpr double kNorm = 240;  // Its square leaves a tenth of the range for rounding errors.
  const Expr step = keep_step(cast(kFloat32, norm(rows) * (1 / kNorm)), rows);
  const Expr inverse = rows.keep(rows.axes, 1 / step);
  return {.step = step,
          .number = [=](const Expr& x) { return cast(kUInt32, bitcast(kUInt16, cast(kFloat16, x * inverse))); }};
}

NarrowRows bfloat16s() { return {.number = bits_of_nearest_bfloat16}; }

}  // namespace

NarrowRows narrow_to_full_range(DType type, const Rows& rows) {
  return in_steps_of(largest_magnitude(rows) * (1 / (type == kInt8 ? kLargestByte : kLargestShort)), rows);
}

NarrowRows narrow_first_factor(const Dot& dot, const Rows& rows) {
  if (dot.first == kBFloat16) return bfloat16s();
  if (dot.first == kFloat16) return float16s(rows);
  return dot.first == kInt16 ? shorts_of_unit_norm(rows) : bytes_from(dot.first == kInt8 ? -128 : 0, rows);
}

NarrowRows narrow_second_factor(const Dot& dot, const Rows& rows) {
  if (dot.second == kBFloat16) return bfloat16s();
  if (dot.second == kFloat16) return float16s(rows);
  if (dot.second == kInt8) return signed_bytes(rows);
  return rows.is_constant ? shorts_of_weights(rows) : shorts_of_unit_norm(rows);
}

Expr word_of_numbers(const Dot& dot, const Exprs& numbers) {
  const std::int64_t bits = 8 * bytes_of(dot.second);
  std::optional<Expr> word;
  for (const auto& [position, number] : std::views::enumerate(numbers)) {
    const Expr shifted = binary(Op::kShiftLeft, cast(dot.word, number), position * bits);
    const Expr field = binary(Op::kAnd, shifted, Expr::integer(dot.word, ((1L << bits) - 1) << position * bits));
    word = word ? binary(Op::kOr, *word, field) : field;
  }
  return word.value();
}

Expr rescaled(const Expr& sum_of_products, const NarrowRows& first, const NarrowRows& second) {
  const Expr total = cast(kFloat32, sum_of_products);
  return (first.zero.op() == Op::kConstant ? total : total + first.zero * second.negated_total) * second.step *
         first.step;
}

}  // namespace tilewright
