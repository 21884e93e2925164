// The types that kernels can only store (floats of 8, 6 and 4 bits, integers of 4 and 2), as arithmetic on bits.
#pragma once

#include <cstdint>
#include <optional>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// An element in a type that arithmetic takes: a narrow float as float32, and a narrow integer as int32.
Expr as_number(const Node& node, const Expr& stored);

struct Narrowing {
  enum class Rounding : std::uint8_t { kUp, kDown, kNearest };

  bool saturate = true;               // For 8-bit floats: the largest value instead of infinity or NaN.
  Rounding rounding = Rounding::kUp;  // For float8e8m0. The other floats round to nearest, ties to even.
};

// A cast from a number to any numeric type. Integers wrap.
Expr as_stored(const Expr& number, DType type, const Narrowing& narrowing = {});

// The values of an integer type of at most 32 bits.
std::optional<Interval> integer_range(DType type);

}  // namespace tilewright::frontend
