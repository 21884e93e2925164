// Predicts the cycles of layers as Gemmini's own library tiles them, which is how its RTL was measured.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/hardware.h"

namespace tilewright::emulator {

// Input and output channels, output columns and rows, kernel columns and rows.
inline constexpr std::string_view kAxisLetters = "CKPQRS";
using Extents = std::array<std::int64_t, kAxisLetters.size()>;

// A matrix product is A[P][C] x B[C][K].
struct Layer {
  bool is_convolution = false;
  Extents extents{};
  std::int64_t stride = 1;
  bool operator==(const Layer&) const = default;
};

struct Tiling {
  Layer layer;
  Extents tile{};
  std::string order;  // Of the tile loops: each axis letter once, outermost first.
  bool operator==(const Tiling&) const = default;
};

// The memories grow or shrink to hold two tiles. Tensors are "input" (NHWC), "weights" ([S][R][C][K]) and "output".
// The program computes the right values only if the reduction loops are innermost.
Program program_of(const Tiling& tiling, const Hardware& hardware);

// Both throw InputError for a tiling that is too large to express or to time.
std::int64_t predict_cycles(const Tiling& tiling, const Hardware& hardware);

// What the host spends before the first instruction, if it leaves the choice of the tile to the library.
std::int64_t tile_search_cycles(const Layer& layer, const Hardware& hardware);

struct ReplayRow {
  std::int64_t line = 0;
  Tiling tiling;
  bool searches_for_tile = false;  // The run called the library without tile sizes.
  std::optional<double> measured;
  std::int64_t predicted = 0;
};

// Reads a CSV file of tilings and predicts each. Bad input throws InputError with its line.
std::vector<ReplayRow> replay(const std::string& path, const Hardware& hardware);

// Over the rows that were measured.
struct Accuracy {
  std::int64_t rows = 0;
  double median_error = 0;  // |predicted - measured| / measured.
  double worst_error = 0;
  double share_within_25_percent = 0;
  std::int64_t pairs = 0;  // Of different tilings of one layer, whose measured cycles differ by more than 10%.
  std::int64_t ordered_pairs = 0;
};
Accuracy accuracy_of(std::span<const ReplayRow> rows);

}  // namespace tilewright::emulator
