// How the floats of a factor become the narrow numbers that a dot product takes.
//
// A row is the part of a factor that meets in one sum. Integers get a step for each row, from that row's own values,
// so no input is ever clipped. A NaN or an infinity makes the step a NaN, and with it all of the row's results.
//
//   int16     Rows are scaled so that the product of two L2 norms stays below 2^31. By the Cauchy-Schwarz inequality
//             no sum can then overflow.
//   int8      The first factor's range, with zero in it, is spread over all bytes, and the second's over -127 to 127.
//   bfloat16  Floats are rounded, and need no step.
//   float16   Sums are in float16 too. Rows are scaled as int16's are, for a product of norms below 65504.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/dot.h"

namespace tilewright {

// Stores a value for each point of some axes, and returns its load.
using Keep = std::function<Expr(const Exprs& axes, const Expr& value)>;

struct Rows {
  Expr value;
  Exprs axes;   // Those that choose a row.
  Exprs steps;  // Those of the sum.
  Keep keep;
  bool is_constant = false;
  // Windows that slide along this axis share a step, so that they can share their numbers. Each has `taps` places.
  std::optional<Expr> span;
  Expr taps = 1;
};

// An element stands for (its number - zero) * step. All of these are for one row.
struct NarrowRows {
  Expr step = 1.0F;
  Expr zero = 0.0F;
  Expr negated_total = 0.0F;  // Of the row's numbers, if the other factor has a zero.
  // An element's number, in the low bits of a uint32.
  std::function<Expr(const Expr& element)> number;
};

NarrowRows narrow_first_factor(const Dot& dot, const Rows& rows);
NarrowRows narrow_second_factor(const Dot& dot, const Rows& rows);
// Rows of signed integers, in which the largest magnitude is the type's.
NarrowRows narrow_to_full_range(DType type, const Rows& rows);

// The word that holds these numbers, lowest first.
Expr word_of_numbers(const Dot& dot, const Exprs& numbers);

// What a sum of products of numbers stands for.
Expr rescaled(const Expr& sum_of_products, const NarrowRows& first, const NarrowRows& second);

}  // namespace tilewright
