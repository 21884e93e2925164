// How Gemmini's library chooses a convolution's tile: it shrinks the largest extent until the tile fits, and then grows
// the extents again in steps of one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace tilewright::emulator::library {

enum Loop : std::uint8_t { kBatch, kRows, kColumns, kOutputs, kKernelRows, kKernelColumns, kInputs };
inline constexpr std::array kLoops{kBatch, kRows, kColumns, kOutputs, kKernelRows, kKernelColumns, kInputs};
using Sizes = std::array<std::int64_t, kLoops.size()>;

// Grows each of `loops` by one in turn, for as long as any of them can.
void grow(Sizes& sizes, const Sizes& limits, const auto& loops, const auto& fits) {
  for (bool grew = true; grew;) {
    grew = false;
    for (const std::size_t loop : loops) {
      if (sizes[loop] == limits[loop]) continue;
      ++sizes[loop];
      if (fits(sizes)) {
        grew = true;
      } else {
        --sizes[loop];
      }
    }
  }
}

// The result does not fit if nothing does.
Sizes convolution_tile(const Sizes& extents, std::int64_t dim, const auto& fits) {
  Sizes sizes = extents;
  while (!fits(sizes)) {
    const bool spares_columns = sizes[kColumns] <= dim && sizes[kRows] > 1;
    const Loop largest =
        std::ranges::max(kLoops, {}, [&](Loop loop) { return loop == kColumns && spares_columns ? 0 : sizes[loop]; });
    std::int64_t& size = sizes[largest];
    if (size == 1) return sizes;
    size = largest == kOutputs || largest == kInputs ? std::max<std::int64_t>((size - 1) / dim * dim, 1) : size - 1;
  }
  grow(sizes, extents, std::array{kColumns}, fits);
  grow(sizes, extents, kLoops, fits);
  return sizes;
}

}  // namespace tilewright::emulator::library
