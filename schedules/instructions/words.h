// A dot-product instruction does several steps of a sum at once, on bytes that are packed into one word:
//
//   sum(k < 64, int32(x[64 * i + k]) * int32(w[k + 64 * j]))
//   sum(k < 16, dot(x32[16 * i + k], w32[k + 16 * j]))
//
// After that it is a contraction of words like any other. A depthwise window has no steps to pack, and is summed in
// float, where so short a sum is exact.
#pragma once

#include "schedules/analysis/nest.h"
#include "target/instructions.h"

namespace tilewright {

// In magnitude, for the two bytes of a product.
inline constexpr std::int64_t kLargestInput = 255;
inline constexpr std::int64_t kLargestWeight = 128;

// The target's preferred instruction for products of bytes, or its preferred matrix instruction. Null if there is none.
const Instruction* instruction_for_bytes(const CpuTarget& target, bool only_matrix = false);

// A nest says what one point is. The register tile regroups points into the instruction's blocks.
Dot dot_of_points(const Instruction& instruction);

// The load of the word that these elements are in memory, if they are one. They may be padded or concatenated.
std::optional<Expr> word_in_memory(const Exprs& elements, DType word);

// Any other nest comes back as it is. `taps` are the axes of the reduction that slide, and so are never packed.
Nest in_words(const Nest& nest, const Exprs& taps, const Instruction* instruction);

// Whether the nest's sum is of words whose bytes have been widened to 16 bits.
bool sums_shorts(const Nest& nest);

}  // namespace tilewright
