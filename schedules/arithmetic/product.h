// Turns a product of floats into one of words, in its task's arithmetic:
//
//   y[i, j] = sum(k < 64, x[i, k] * w[k, j])
//
//   step[i] = ...                                     locals, which the form places
//   words[i, k] = word(x[i, k] / step[i], x[i, k + 32] / step[i])
//   y[i, j] = float(sum(k < 32, dot(words[i, k], w32[k, j]))) * w_step[j] * step[i]
//
// Weights are converted at build time. In a window of two dimensions, a row is all that one line of outputs reads.
#pragma once

#include <array>

#include "schedules/analysis/anatomy.h"
#include "schedules/arithmetic/formats.h"

namespace tilewright {

// Whether a nest is a product that an arithmetic can narrow: of floats, and with columns that share a row's conversion.
bool is_matrix_product(const Nest& nest, const Context& context);

// The target's preferred instruction for an arithmetic, or its preferred matrix instruction. Null if there is none.
const Instruction* instruction_for(const Arithmetic& arithmetic, const CpuTarget& target, bool only_matrix = false);

// The place of the weights, or else of the second factor, among a contraction's operands.
std::size_t position_of_weights(const std::vector<Operand>& operands, const Context& context);
// Whether the task's first product narrows rows that are not stored as its words already.
bool converts_rows(const Anatomy& anatomy, const Context& context);
// The bytes of an operand once it is converted.
std::int64_t converted_bytes(const Operand& operand, const Nest& nest, const Dot& dot, const Context& context);

// Keeps values as constants, which the build computes.
Keep keep_in_tables(const Context& context, Outline& outline);
// Keeps values as locals, producers first.
Keep keep_in_locals(std::vector<Local>& locals, Outline& outline);

struct NarrowProduct {
  Nest nest;  // Its weights have yet to be packed.
  // For each factor, the locals that convert it, producers first. The last has the words.
  std::array<std::vector<Local>, 2> conversions;
};

// `copies_rows` is for rows that are stored narrow. All others are copied as they are converted.
NarrowProduct narrow_product(const Nest& nest, const std::vector<Operand>& operands, const Dot& dot,
                             const Expr& vector_axis, bool copies_rows, const Context& context, Outline& outline);

// A product of floats whose weights are packed as integers of this type.
Nest with_narrow_weights(const Nest& nest, DType type, const Tiling& tiling, const Context& context, Outline& outline);

}  // namespace tilewright
