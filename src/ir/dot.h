// Dot products of narrow numbers, as SIMD multiply instructions compute them. See target/instructions.h for those.
#pragma once

#include <bit>
#include <cstdint>

#include "ir/stage.h"

namespace tilewright {

// The product of an m x k block and the transpose of an n x k block. Each row of k elements is packed into one word,
// lowest element first. Vectors hold blocks side by side: m words of the first operand and n of the second give m * n
// lanes of sums, row by row. So with m = n = 1, each lane is a dot product of its own.
struct Dot {
  DType first;
  DType second;
  DType sum;
  DType word;
  std::uint8_t m;
  std::uint8_t n;
  std::uint16_t k;

  bool is_matrix() const { return m * n > 1; }
  Expr operator()(const Expr& first_words, const Expr& second_words) const;
  // What that means: t2[b, i, j] + sum(r < k, t0[b, i, r] * t1[b, j, r]), for each block b.
  Stage plain_loops(std::int64_t blocks) const;

  // For an instruction that takes only signed bytes: the same product, with 128 taken off each unsigned byte.
  Expr centred(const Expr& unsigned_bytes, const Expr& signed_bytes) const;
  Expr word_of_128s() const;

  bool operator==(const Dot&) const = default;
};

inline Dot dot_of(const ExprNode& product) { return std::bit_cast<Dot>(product.integer); }
bool is_centred_dot(const Expr& term);

}  // namespace tilewright
