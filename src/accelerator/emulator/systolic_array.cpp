#include "accelerator/emulator/systolic_array.h"

#include <algorithm>
#include <cstring>

namespace tilewright::emulator {

struct SystolicArray::Product {
  const float* const* a_rows;
  const float* weights;
  float* results;
  std::int64_t pitch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

namespace {

using Product = SystolicArray::Product;
using Narrow [[gnu::vector_size(16)]] = float;

constexpr std::int64_t kTileRows = 4;

// Register tiles of four rows by two vectors, which may run past the rows and columns asked for.
template <typename Vector>
[[gnu::always_inline]] inline void multiply_tiles(const Product& product) {
  constexpr std::int64_t kLanes = sizeof(Vector) / sizeof(float);
  for (std::int64_t row = 0; row < product.rows; row += kTileRows) {
    for (std::int64_t column = 0; column < product.columns; column += 2 * kLanes) {
      Vector sums[kTileRows][2] = {};
      for (std::int64_t k = 0; k < product.depth; ++k) {
        for (int half = 0; half < 2; ++half) {
          Vector weights;
          std::memcpy(&weights, product.weights + k * product.pitch + column + half * kLanes, sizeof(Vector));
          for (int i = 0; i < kTileRows; ++i) sums[i][half] += product.a_rows[row + i][k] * weights;
        }
      }
      for (int i = 0; i < kTileRows; ++i) {
        for (int half = 0; half < 2; ++half) {
          const Vector sum = sums[i][half];
          std::memcpy(product.results + (row + i) * product.pitch + column + half * kLanes, &sum, sizeof(Vector));
        }
      }
    }
  }
}

void multiply_anywhere(const Product& product) { multiply_tiles<Narrow>(product); }

#ifdef __x86_64__
using Wide [[gnu::vector_size(32)]] = float;
[[gnu::target("avx")]] void multiply_with_avx(const Product& product) { multiply_tiles<Wide>(product); }
#endif

auto fastest_kernel([[maybe_unused]] std::int64_t dim) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (dim >= 16 && __builtin_cpu_supports("avx")) return multiply_with_avx;
#endif
  return multiply_anywhere;
}

}  // namespace

SystolicArray::SystolicArray(std::int64_t dim)
    : dim_(dim),
      pitch_(std::max<std::int64_t>(dim, 8)),
      kernel_(fastest_kernel(dim)),
      weights_(pitch_ * pitch_),
      results_(pitch_ * pitch_),
      padded_a_(dim * dim),
      zeros_(dim),
      a_rows_(pitch_) {}

void SystolicArray::latch(Block weights, bool transposes, const float* scratchpad) {
  const float* source = scratchpad + weights.row() * dim_;
  if (weights.rows == pitch_ && weights.columns == pitch_ && !transposes) {
    std::copy_n(source, weights_.size(), weights_.begin());
    return;
  }
  std::ranges::fill(weights_, 0.0F);
  for (std::int64_t k = 0; k < weights.rows; ++k) {
    if (transposes) {
      for (std::int64_t j = 0; j < weights.columns; ++j) weights_[k * pitch_ + j] = source[j * dim_ + k];
    } else {
      std::copy_n(source + k * dim_, weights.columns, &weights_[k * pitch_]);
    }
  }
}

void SystolicArray::multiply(const Multiply& multiply, const float* scratchpad) {
  if (multiply.has_new_weights) latch(multiply.weights, multiply.strides.transposes_weights, scratchpad);
  const Rows a = multiply.a_rows();
  const std::int64_t depth = std::max(multiply.a.columns, multiply.weights.rows);
  for (std::int64_t i = 0; i < multiply.a.rows; ++i) {
    float* padded = &padded_a_[i * dim_];
    a_rows_[i] = padded;
    if (multiply.strides.transposes_a) {
      for (std::int64_t k = 0; k < depth; ++k) padded[k] = k < a.count ? scratchpad[a[k] * dim_ + i] : 0;
    } else if (multiply.a.columns < depth) {
      std::fill(std::copy_n(scratchpad + a[i] * dim_, multiply.a.columns, padded), padded + depth, 0.0F);
    } else {
      a_rows_[i] = scratchpad + a[i] * dim_;
    }
  }
  std::fill(a_rows_.begin() + multiply.a.rows, a_rows_.end(), zeros_.data());
  kernel_({a_rows_.data(), weights_.data(), results_.data(), pitch_, multiply.sums.rows, multiply.sums.columns, depth});
}

}  // namespace tilewright::emulator
