// The array's arithmetic: it holds a block of weights, and multiplies blocks of the scratchpad into the accumulator.
#pragma once

#include <cstdint>
#include <vector>

#include "accelerator/emulator/decoder.h"
#include "accelerator/emulator/int8_kernels.h"

namespace tilewright::emulator {

// For int8 values with int32 sums, or for floats.
template <typename Value, typename Sum>
class SystolicArray {
 public:
  explicit SystolicArray(std::int64_t dim);

  // Latches the weights if they are new. Float products are summed in ascending order, and then added to the
  // accumulator. Both memories have kTile spare lanes after their last row.
  void multiply(const Multiply& multiply, const Value* scratchpad, Sum* accumulator);

 private:
  void latch(Block weights, bool transposes, const Value* scratchpad);
  // Block A with as many rows as the destination and `depth` columns, zero outside the block.
  Matrix<const Value> padded_a(const Multiply& multiply, Matrix<const Value> source, std::int64_t depth);
  void compute(const Product<Value, Sum>& product, std::int64_t depth) const;

  std::int64_t dim_;
  std::int64_t side_;  // D, or kTile if that is more.
  void (*int8_kernel_)(const Int8Product&);
  void (*float_kernel_)(const Product<float, float>&, std::int64_t depth);
  std::vector<Value> weights_;  // In panels of kTile columns, each with `side_` rows.
  std::vector<Value> padded_a_;
};

extern template class SystolicArray<std::int8_t, std::int32_t>;
extern template class SystolicArray<float, float>;

}  // namespace tilewright::emulator
