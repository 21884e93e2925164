// What the forms' default schedules have in common: sizes of tiles and work items, from the target's registers, caches
// and threads.
#pragma once

#include <cstdint>

#include "schedules/analysis/anatomy.h"

namespace tilewright {

// Enough work items for the other threads to take over from one that falls behind.
inline constexpr std::int64_t kItemsPerThread = 4;
inline constexpr std::int64_t kFloatBytes = 4;

// Too little work to wake another thread for.
bool is_tiny(const Context& context);
// How many work items to have: the fewest that balance the threads, and more for where items cost nothing.
std::int64_t least_items(const Context& context);
std::int64_t fine_items(const Context& context);
// Rounded up to a multiple of the threads, unless there is one part.
std::int64_t shared_evenly(std::int64_t parts, const Context& context);

// The most rows for a register tile of this many vectors. A step needs `spare` registers besides its vectors.
std::int64_t tallest_tile(std::int64_t vectors, const Context& context, std::int64_t spare = 1);
// The same for the task's first contraction, with its instruction.
std::int64_t tallest_tile(std::int64_t vectors, const Anatomy& anatomy, const Context& context);
bool tile_fits(std::int64_t rows, std::int64_t vectors, bool contracts, const Context& context);

// Cache blocking for a GEMM or a convolution with this register tile. `start` may name its vector axis, and skip
// padding.
Schedule gemm_schedule(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context,
                       const Schedule& start = {});

}  // namespace tilewright
