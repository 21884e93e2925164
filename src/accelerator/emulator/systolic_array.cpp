#include "accelerator/emulator/systolic_array.h"

#include <algorithm>
#include <concepts>
#include <cstring>

namespace tilewright::emulator {
namespace {

using FloatProduct = Product<float, float>;
using Narrow [[gnu::vector_size(16)]] = float;

constexpr std::int64_t kTileRows = 4;

// One panel, in register tiles of four rows by two vectors. A tile that runs past the last row repeats that row.
template <typename Vector>
[[gnu::always_inline]] inline void multiply_tiles(const FloatProduct& product, std::int64_t depth) {
  constexpr std::int64_t kLanes = sizeof(Vector) / sizeof(float);
  for (std::int64_t row = 0; row < product.rows; row += kTileRows) {
    const float* a[kTileRows];
    for (int i = 0; i < kTileRows; ++i) a[i] = product.a[std::min(row + i, product.rows - 1)];
    for (std::int64_t column = 0; column < product.columns; column += 2 * kLanes) {
      Vector totals[kTileRows][2] = {};
      for (std::int64_t k = 0; k < depth; ++k) {
        for (int half = 0; half < 2; ++half) {
          Vector weights;
          std::memcpy(&weights, product.weights + k * kTile + column + half * kLanes, sizeof(Vector));
          for (int i = 0; i < kTileRows; ++i) totals[i][half] += a[i][k] * weights;
        }
      }
      float results[kTileRows][2 * kLanes];
      std::memcpy(results, totals, sizeof results);
      for (std::int64_t i = 0; i < std::min(kTileRows, product.rows - row); ++i) {
        float* sums = product.sums[row + i] + column;
        for (std::int64_t lane = 0; lane < std::min(2 * kLanes, product.columns - column); ++lane)
          sums[lane] = product.adds ? sums[lane] + results[i][lane] : results[i][lane];
      }
    }
  }
}

void multiply_anywhere(const FloatProduct& product, std::int64_t depth) { multiply_tiles<Narrow>(product, depth); }

#ifdef __x86_64__
using Wide [[gnu::vector_size(32)]] = float;
[[gnu::target("avx")]] void multiply_with_avx(const FloatProduct& product, std::int64_t depth) {
  multiply_tiles<Wide>(product, depth);
}
#endif

auto fastest_float_kernel([[maybe_unused]] std::int64_t dim) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (dim >= 16 && __builtin_cpu_supports("avx")) return multiply_with_avx;
#endif
  return multiply_anywhere;
}

}  // namespace

template <typename Value, typename Sum>
SystolicArray<Value, Sum>::SystolicArray(std::int64_t dim)
    : dim_(dim),
      side_(std::max(dim, kTile)),
      int8_kernel_(usable_int8_kernels().front().multiply),
      float_kernel_(fastest_float_kernel(dim)),
      weights_(side_ * side_),
      padded_a_(side_ * side_) {}

template <typename Value, typename Sum>
void SystolicArray<Value, Sum>::latch(Block weights, bool transposes, const Value* scratchpad) {
  const Matrix<const Value> source{scratchpad + weights.row() * dim_, dim_};
  if (dim_ == kTile && weights.rows == kTile && weights.columns == kTile && !transposes) {
    std::memcpy(weights_.data(), source.first, kTile * kTile * sizeof(Value));
    return;
  }
  // Past D, floats are not read at all, and bytes stay zero.
  for (std::int64_t first = 0; first < dim_; first += kTile) {
    const Matrix<Value> panel{&weights_[first * side_], kTile};
    const std::int64_t columns = std::min<std::int64_t>(weights.columns - first, kTile);
    for (std::int64_t k = 0; k < dim_; ++k) {
      if (k < weights.rows && columns == kTile && !transposes) {
        std::memcpy(panel[k], source[k] + first, kTile * sizeof(Value));
        continue;
      }
      std::fill_n(panel[k], kTile, Value{0});
      for (std::int64_t j = 0; j < columns && k < weights.rows; ++j)
        panel[k][j] = transposes ? source[first + j][k] : source[k][first + j];
    }
  }
}

template <typename Value, typename Sum>
Matrix<const Value> SystolicArray<Value, Sum>::padded_a(const Multiply& multiply, Matrix<const Value> source,
                                                        std::int64_t depth) {
  const Block& a = multiply.a;
  const bool transposes = multiply.strides.transposes_a;
  const Matrix<Value> padded{padded_a_.data(), side_};
  for (std::int64_t i = 0; i < multiply.sums.rows; ++i) {
    std::fill_n(padded[i], depth, Value{0});
    for (std::int64_t k = 0; k < a.columns && i < a.rows; ++k) padded[i][k] = transposes ? source[k][i] : source[i][k];
  }
  return {padded.first, padded.pitch};
}

// Past `depth` the weights are zero, so it does not matter which bytes an int8 kernel reads there.
template <typename Value, typename Sum>
void SystolicArray<Value, Sum>::compute(const Product<Value, Sum>& product, std::int64_t depth) const {
  if constexpr (std::same_as<Value, float>) {
    float_kernel_(product, depth);
  } else if (product.adds || product.sums.pitch != 0) {
    int8_kernel_(product);
    for (std::int64_t k = kTile; k < depth; k += kTile) {
      int8_kernel_(
          {product.a.from_column(k), product.weights + k * kTile, product.sums, product.rows, product.columns, true});
    }
  } else {
    // Every row overwrites the same sums, so only the last counts.
    compute({{product.a[product.rows - 1]}, product.weights, {product.sums.first, dim_}, 1, product.columns}, depth);
  }
}

template <typename Value, typename Sum>
void SystolicArray<Value, Sum>::multiply(const Multiply& multiply, const Value* scratchpad, Sum* accumulator) {
  if (multiply.has_new_weights) latch(multiply.weights, multiply.strides.transposes_weights, scratchpad);
  const std::int64_t depth = std::max(multiply.a.columns, multiply.weights.rows);
  const Block& block = multiply.sums;
  Matrix<const Value> a{scratchpad + multiply.a.row() * dim_, multiply.strides.a_stride * dim_};
  if (multiply.strides.transposes_a || multiply.a.columns < depth || multiply.a.rows < block.rows)
    a = padded_a(multiply, a, depth);
  const Matrix<Sum> sums{accumulator + block.row() * dim_, multiply.strides.c_stride * dim_};
  if constexpr (!std::same_as<Value, float>) {
    if (dim_ <= kTile) return int8_kernel_({a, weights_.data(), sums, block.rows, block.columns, block.adds()});
  }
  for (std::int64_t first = 0; first < block.columns; first += kTile) {
    compute({a, &weights_[first * side_], sums.from_column(first), block.rows,
             std::min<std::int64_t>(block.columns - first, kTile), block.adds()},
            depth);
  }
}

template class SystolicArray<std::int8_t, std::int32_t>;
template class SystolicArray<float, float>;

}  // namespace tilewright::emulator
