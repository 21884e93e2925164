// Tile sizes for the calls of Gemmini's own library, which decides everything else as the baseline does.
#pragma once

#include <optional>
#include <span>

#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

struct LibraryTiles {
  bool is_matrix_product = false;
  PerLoop sizes{};
  std::int64_t cycles = 0;
  std::int64_t baseline_cycles = 0;
};

// The fastest among the baseline's sizes and those of some tried schedules. Nothing if the library has no call for the
// layer, as for a copy.
std::optional<LibraryTiles> library_tiles(const Layer& layer, const Hardware& hardware,
                                          std::span<const Schedule> tried);

}  // namespace tilewright::accelerator
