// The interpreter's arithmetic. It works on many elements at once, which spreads the cost of each dispatch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/expr.h"

namespace tilewright::lanes {

// One value. A float32 or a float64 is the bits of a double. Any other type is its own bits, extended to 64.
using Word = std::int64_t;

// Sets `count` lanes of `out`, which may be `a`. An operation of one operand ignores `b`.
using Operation = std::function<void(Word* out, const Word* a, const Word* b, int count)>;

Word constant_word(const Expr& constant);

// The operation of a cast, a bitcast, or any node of one or two operands that has no side effect.
Operation operation_of(const Expr& node);

// Folds `b` into the running value `a`. Floats stay in double until `finish_reduction`.
Operation reduction_step(Reducer reducer, DType type);
Word reduction_start(Reducer reducer, DType type);
Operation finish_reduction(DType type);

// Reads the elements at `offset` plus each of `offsets`. A lane where either is negative gets zero, and if there is
// such a lane the result is false.
using Gather = bool (*)(Word* out, const std::byte* data, Word offset, const Word* offsets, int count);
Gather gather_of(DType type);

void store(DType type, std::byte* data, const Word* values, int count);

}  // namespace tilewright::lanes
