// Shares a long reduction with few results among threads.
#pragma once

#include "schedules/emit/outline.h"

namespace tilewright {

struct SplitReduction {
  Expr part;     // An axis of the first phase's work items.
  Nest partial;  // One part's results, into a temporary buffer.
  Nest total;    // For a second phase, with the epilogue.
};

SplitReduction split_reduction(const Nest& nest, std::int64_t parts, const Context& context, Outline& outline);

}  // namespace tilewright
