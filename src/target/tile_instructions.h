// Intel's AMX: instructions that multiply whole matrices, which are held in tile registers.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/dot.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

// A tile register holds this many rows of as many words.
inline constexpr std::int64_t kTileSide = 16;
inline constexpr int kTileRegisters = 8;

// sums[i, j] += sum(r < kTileSide, dot(first[i, r], second[r, j]))
struct TileInstruction {
  std::string_view name;  // As the assembler spells it.
  Dot dot;
  std::string_view extension;  // The CPU feature. Only a kernel that uses the instruction demands it.
  std::string_view intrinsic;  // LLVM's.
};

std::span<const TileInstruction> all_tile_instructions();

// Null if the target has none for these words, or if a tile's row is not one of its vectors.
const TileInstruction* tile_instruction_for(const Dot& dot, const CpuTarget& target);

}  // namespace tilewright
