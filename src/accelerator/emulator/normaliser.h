// Gemmini's normaliser, as its RTL defines it: the integer GELU, softmax and layer normalisation of I-BERT, applied to
// sums on their way out of the accumulator. All integer arithmetic wraps at 32 bits.
//
//   GELU       Q(x * (sign(x) * ((min(|x|, -b) + b)^2 + c) + c), scale)
//   softmax    Q(exp(x - max), 127 / (sum of exp) * scale)
//   LayerNorm  Q(x - mean, 1 / deviation * scale), where the mean and the deviation are rounded towards zero
//   exp(x)     ((x + z * ln2 + b)^2 + c) >> z, where z = (-x * inverse_ln2) >> 16
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "accelerator/emulator/instruction.h"

namespace tilewright::emulator {

// What CONFIG_NORM has set.
struct NormaliserState {
  int slot = 0;  // Of the statistics that stores gather and use.
  std::int32_t b = 0;
  std::int32_t c = 0;
  std::int32_t ln2 = 0;
  std::int32_t inverse_ln2 = 0;
};

// How long a store holds the normaliser. The figures are read off the RTL's structure, and nothing has checked them.
std::int64_t normaliser_cycles(Gather gather, std::int64_t on_chip_rows, std::int64_t dim);
inline constexpr std::int64_t kNormaliserLatency = 4;

class Normaliser {
 public:
  // Adds sums to a row's statistics. `ends_row` is false for all but the last D columns of a store.
  void gather(Gather gather, std::span<const std::int32_t> sums, bool ends_row, const NormaliserState& state,
              float scale);

  // Replaces sums by the integers that the store then scales, and returns the scale for them.
  float apply(Activation activation, std::span<std::int32_t> sums, const NormaliserState& state, float scale) const;

  // Every store of values from the accumulator does this.
  void restart(int slot) { slots_[slot].running = {}; }

 private:
  struct Running {
    std::uint32_t sum = 0;
    std::int64_t count = 0;
    std::int32_t max = std::numeric_limits<std::int32_t>::min();
  };
  struct Statistics {
    Running running;
    std::int32_t max = 0;
    std::int32_t mean = 0;
    float deviation_scale = 0;
    float exp_scale = 0;
  };

  std::array<Statistics, kStatisticsSlots> slots_;
};

}  // namespace tilewright::emulator
