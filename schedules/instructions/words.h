// A sum of products of bytes runs several steps in one instruction, on bytes that share a 32-bit word:
//
//   sum(k < 64, int32(x[64 * i + k]) * int32(w[k + 64 * j]))
//   sum(k < 16, dot_bytes(x32[16 * i + k], w32[k + 16 * j]))
//
// After that it is a contraction of words like any other. No instruction that can saturate is used. A depthwise
// window has nothing to group, and is summed in float, where so short a sum is exact.
#pragma once

#include "schedules/analysis/nest.h"

namespace tilewright {

// In magnitude, for the two bytes of a product.
inline constexpr std::int64_t kLargestInput = 255;
inline constexpr std::int64_t kLargestWeight = 128;

// Any other nest comes back as it is. `taps` are the axes of the reduction that slide, and so are never grouped.
Nest in_words(const Nest& nest, const Exprs& taps, const Context& context);

}  // namespace tilewright
