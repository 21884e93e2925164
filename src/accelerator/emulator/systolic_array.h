// The array's arithmetic. Elements of either type are held as floats: a sum of up to 256 products of int8 values is
// below 2^24, so float32 computes it exactly, and one kernel serves both kinds of hardware.
#pragma once

#include <cstdint>
#include <vector>

#include "accelerator/emulator/decoder.h"

namespace tilewright::emulator {

class SystolicArray {
 public:
  explicit SystolicArray(std::int64_t dim);

  // Latches the weights if they are new, and sums each row's products in ascending order.
  void multiply(const Multiply& multiply, const float* scratchpad);

  // The last multiply's sums for a row of its destination.
  const float* result(std::int64_t row) const { return &results_[row * pitch_]; }

  struct Product;

 private:
  void latch(Block weights, bool transposes, const float* scratchpad);

  std::int64_t dim_;
  std::int64_t pitch_;  // Of the weights and the results: D, or more if a register tile is wider.
  void (*kernel_)(const Product&);
  std::vector<float> weights_;
  std::vector<float> results_;
  std::vector<float> padded_a_;
  std::vector<float> zeros_;
  std::vector<const float*> a_rows_;
};

}  // namespace tilewright::emulator
