// The tiling that tuning has to beat: double-buffered, and as large as half of each memory allows.
#include <algorithm>
#include <cmath>

#include "accelerator/emulator/library_search.h"
#include "schedules/accelerator/tiling.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

using emulator::library::grow;

PerLoop product_sizes(const Layer& layer, const PerLoop& extents, const Hardware& hardware) {
  const std::int64_t dim = hardware.dim;
  constexpr std::array kGrown{kOutputs, kColumns, kInputs};
  const auto fits = [&](const PerLoop& blocks) {
    const std::int64_t sums = blocks[kColumns] * blocks[kOutputs];
    const std::int64_t operands = layer.kind == LayerKind::kDense
                                      ? (blocks[kColumns] + blocks[kOutputs]) * blocks[kInputs]
                                  : layer.kind == LayerKind::kDiagonal ? sums + blocks[kOutputs]
                                                                       : 0;
    return 2 * dim * operands <= hardware.scratchpad_rows() && 2 * dim * sums <= hardware.accumulator_rows();
  };
  const std::int64_t sum_blocks = hardware.accumulator_rows() / (2 * dim);
  const auto side = std::max<std::int64_t>(1, static_cast<std::int64_t>(std::sqrt(sum_blocks)));
  const std::int64_t depth = std::max<std::int64_t>(1, hardware.scratchpad_rows() / (4 * dim * side));

  PerLoop blocks = Tiling{}.sizes;
  PerLoop limits = blocks;
  for (const TileLoop loop : kGrown) {
    limits[loop] = ceil_div(extents[loop], dim);
    blocks[loop] = std::min(loop == kInputs ? depth : side, limits[loop]);
  }
  if (!fits(blocks)) blocks = Tiling{}.sizes;
  grow(blocks, limits, kGrown, fits);
  for (const TileLoop loop : kGrown) blocks[loop] = std::min(blocks[loop] * dim, extents[loop]);
  return blocks;
}

PerLoop convolution_sizes(const Layer& layer, Tiling tiling, const Hardware& hardware) {
  const std::int64_t dim = hardware.dim;
  const PerLoop extents = extents_of(layer, tiling);
  const auto fits = [&](const PerLoop& sizes) {
    tiling.sizes = sizes;
    tiling.sizes[kOutputs] = round_up(sizes[kOutputs], dim);  // A partial block takes the room of a whole one.
    return TilePlan(layer, tiling, hardware).misfit().empty();
  };
  return emulator::library::convolution_tile(extents, dim, fits);
}

// A tile holds whole rows, so long ones leave no room for wide stores, or for two buffers.
std::optional<Tiling> normalising_tiling(const Layer& layer, const Hardware& hardware, Tiling tiling) {
  const std::int64_t line = tiling.store_width;
  const PerLoop extents = extents_of(layer, tiling);
  const auto fits = [&](const PerLoop& sizes) {
    tiling.sizes = sizes;
    return TilePlan(layer, tiling, hardware).misfit().empty();
  };
  tiling.keep_weights = kKeepTile;
  for (const std::int64_t width : {line, std::int64_t{1}}) {
    for (const std::int64_t buffers : {2, 1}) {
      tiling.store_width = width;
      tiling.sum_buffers = buffers;
      PerLoop sizes{1, 1, 1, layer.outputs, 1, 1, 1};
      if (!fits(sizes)) continue;
      grow(sizes, extents, std::array{kInputs}, fits);
      grow(sizes, extents, std::array{kColumns}, fits);
      tiling.sizes = sizes;
      return tiling;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Tiling> baseline_tiling(const Layer& layer, const Hardware& hardware) {
  const std::int64_t line = line_channels(hardware) / hardware.dim;
  const auto if_it_fits = [&](const Tiling& tiling) {
    return TilePlan(layer, tiling, hardware).misfit().empty() ? std::optional(tiling) : std::nullopt;
  };
  Tiling product{.input_width = line, .weight_width = line, .store_width = line};
  if (layer.normalises()) return normalising_tiling(layer, hardware, product);
  if (layer.is_pointwise() || layer.is_paired) {
    product.sizes = product_sizes(layer, extents_of(layer, product), hardware);
    product.sizes[kKernelRows] = layer.rows.taps;
    if (if_it_fits(product)) return product;
  }
  Tiling convolution{.outputs_first = 1, .input_width = line, .weight_width = line, .phased = 1};
  convolution.sizes = convolution_sizes(layer, convolution, hardware);
  return if_it_fits(convolution);
}

}  // namespace tilewright::accelerator
