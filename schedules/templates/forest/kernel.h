// The loop program of a forest. A work item takes a block of rows and a part of each group's trees, and a last phase
// joins the parts.
#pragma once

#include <cstdint>

#include "graph/patterns/forest.h"
#include "ir/kernel.h"
#include "schedules/analysis/context.h"

namespace tilewright {

struct ForestTiling {
  // A batch of fewer rows than this takes them one by one, and each walks a tile of trees at a time.
  std::int64_t many_rows = 0;
  std::int64_t tile_trees = 1;
  std::int64_t least_walks = 1;  // That are worth a thread.

  // In a larger batch, a tile of rows goes down one tree at a time.
  bool sweeps = false;
  std::int64_t tile_rows = 1;         // Whole vectors, if it sweeps.
  std::int64_t block_tiles = 1;       // At most so many are in a work item.
  std::int64_t block_trees = 1;       // All of an item's tiles finish these before the next.
  std::int64_t items = 1;             // Trees are divided until there are so many work items.
  std::int64_t prefetched_lines = 0;  // Of the next block of trees, while the tiles go down this one.
};

Kernel forest_kernel(const Forest& forest, const ForestTiling& tiling, const Context& context);

}  // namespace tilewright
