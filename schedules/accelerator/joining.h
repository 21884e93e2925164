// Runs a layer inside the one before it, as a residual sum inside the convolution that makes its operand.
//
// Alone, one layer may wait for its loads and stores while its neighbour waits for the array. Joined, the second one's
// tiles take the on-chip rows that the first leaves free, and read its results while they are in the L2 cache.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "accelerator/emulator/assembler.h"
#include "schedules/accelerator/resident.h"
#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

// One use of a layer in a region.
struct TiledLayer {
  const Layer* layer = nullptr;
  const Operands* operands = nullptr;
  Tiling tiling;
  Residents residents{};
};

// The layers' own tilings may have become smaller, to make room for each other.
struct Joint {
  Tiling first;
  Tiling second;
  std::int64_t saved_cycles = 0;
};

// Nothing unless the timing engine finds the two faster together than one after the other.
std::optional<Joint> join(const TiledLayer& first, const TiledLayer& second, const Hardware& hardware);

// The scratchpad rows of the second layer's inputs and weights while it is joined.
std::array<RowSpan, 2> rows_beside(const TilePlan& first, const TilePlan& second);

// The tilings must be those that `join` gave.
void emit_joined(const TiledLayer& first, const TiledLayer& second, const Hardware& hardware, emulator::Sink& sink);

}  // namespace tilewright::accelerator
