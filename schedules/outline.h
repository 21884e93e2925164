// An outline is a schedule applied to a task, short of writing the loops out. Forms make one; features are read from
// it, and the tile emitter turns it into a kernel.
#pragma once

#include <vector>

#include "ir/kernel.h"
#include "schedules/nest.h"
#include "schedules/tiling.h"

namespace tilewright {

struct TiledNest {
  Nest nest;  // Its axes are in loop order.
  Tiling tiling;
};

// Becomes a phase: each point of `items` is a work item, which runs the nests one after another.
struct Pass {
  Exprs items;
  std::vector<TiledNest> nests;
};

struct Outline {
  std::vector<Buffer> buffers;
  std::vector<Pass> prepare;
  std::vector<Pass> run;

  int add_buffer(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<int>(buffers.size()) - 1;
  }
};

}  // namespace tilewright
