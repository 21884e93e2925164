// The inner loops of int8 hardware, for each instruction set that makes them quicker. All give the same bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "accelerator/emulator/instruction.h"

namespace tilewright::emulator {

// Q(x, scale) of int8 hardware: one float32 product, rounded to nearest even, plus the zero point, clamped.
// A product that is NaN counts as 0. The result fits int8.
[[gnu::always_inline]] inline std::int32_t quantise(std::int32_t value, float scale, std::int32_t zero_point = 0) {
  // Adding this leaves no bits for a fraction, and so rounds to nearest even without a call.
  constexpr double kRounder = 0x1.8p52;
  const float product = static_cast<float>(value) * scale;
  const double rounded = (double{product == product ? product : 0.0F} + kRounder) - kRounder;
  return static_cast<std::int32_t>(std::min(std::max(rounded + zero_point, -128.0), 127.0));
}

// A kernel reads this many lanes of each row, whatever the side of the array is.
inline constexpr std::int64_t kTile = 16;

// Evenly spaced rows in the emulator's own memory.
template <typename T>
struct Matrix {
  T* first = nullptr;
  std::int64_t pitch = 0;

  T* operator[](std::int64_t row) const { return first + row * pitch; }
  Matrix from_column(std::int64_t column) const { return {first + column, pitch}; }
};

// sums = a x weights, or += if it adds, one row after the other.
template <typename Value, typename Sum>
struct Product {
  Matrix<const Value> a;
  const Value* weights = nullptr;
  Matrix<Sum> sums;
  std::int64_t rows = 0;
  std::int64_t columns = 0;  // Other lanes of `sums` keep their values.
  bool adds = false;
};
using Int8Product = Product<std::int8_t, std::int32_t>;

struct Requantisation {
  Matrix<const std::int32_t> sums;
  const ColumnScale* scales = nullptr;  // One for each lane.
  Matrix<std::int8_t> values;
  std::int64_t rows = 0;
  std::int8_t lowest = -128;  // Zero for ReLU.
};

struct Int8Kernels {
  const char* name;
  void (*multiply)(const Int8Product&);       // With row-major weights of kTile x kTile. Sums wrap.
  void (*requantise)(const Requantisation&);  // Writes kTile lanes of each row.
};

// Those that this CPU can run, the quickest first.
std::vector<Int8Kernels> usable_int8_kernels();

}  // namespace tilewright::emulator
