// What an outline will cost, counted from its nests. It is rough: it narrows the choice of default schedules, and
// otherwise only gives the learned model something to start from. Times are in vector multiply-adds.
#pragma once

#include <vector>

#include "schedules/emit/outline.h"
#include "schedules/space/space.h"

namespace tilewright {

// One nest, in one work item.
struct NestFacts {
  double time = 0;
  double ideal_time = 0;  // With full vectors, and nothing but the reduction's arithmetic.
  double points = 1;
  double steps = 0;
  double accumulators = 1;
  double vector_loads = 0;  // In a step of a full tile.
  double scalar_loads = 0;
  double strided_accesses = 0;
  double guarded = 0;
  double bodies = 1;
  bool collides = false;
};

struct PlacedNest : NestFacts {
  const TiledNest* tiled = nullptr;
  const PhaseOutline* phase = nullptr;
  double items = 0;
};

struct Estimate {
  std::vector<PlacedNest> nests;  // The heaviest first. They point into the outline.
  double work = 0;                // On all threads.
  double time = 0;                // On the thread that finishes last.
  double packed_bytes = 0;
  double scratch_bytes = 0;
  double temporary_bytes = 0;
};

Estimate estimate(const Outline& outline, const Context& context);
Prospects prospects_of(const Outline& outline, const Context& context);

}  // namespace tilewright
