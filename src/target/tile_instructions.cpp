#include "target/tile_instructions.h"

#include <algorithm>
#include <array>

namespace tilewright {

std::span<const TileInstruction> all_tile_instructions() {
  using enum DType;
  static constexpr auto kTable = std::to_array<TileInstruction>({
      {.name = "tdpbf16ps",
       .dot = {.first = kBFloat16, .second = kBFloat16, .sum = kFloat32, .word = kInt32, .m = 1, .n = 1, .k = 2},
       .extension = "amx-bf16",
       .intrinsic = "x86.tdpbf16ps"},
      {.name = "tdpbusd",
       .dot = {.first = kUInt8, .second = kInt8, .sum = kInt32, .word = kInt32, .m = 1, .n = 1, .k = 4},
       .extension = "amx-int8",
       .intrinsic = "x86.tdpbusd"},
  });
  return kTable;
}

const TileInstruction* tile_instruction_for(const Dot& dot, const CpuTarget& target) {
  for (const TileInstruction& row : all_tile_instructions()) {
    if (row.dot == dot && std::ranges::contains(target.features, row.extension) &&
        target.vector_bytes == kTileSide * bytes_of(dot.word))
      return &row;
  }
  return nullptr;
}

}  // namespace tilewright
