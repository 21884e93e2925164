#include "schedules/forms/winograd/winograd.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "schedules/forms/forms.h"
#include "schedules/forms/rules_of_thumb.h"
#include "schedules/forms/winograd/patch.h"
#include "schedules/instructions/words.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// F(5, 3) and F(6, 3) round up to ten times as badly, whatever the data.
constexpr std::int64_t kLargestAccurateTile = 4;

bool applies(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts || anatomy.producer || anatomy.operands[0].windows.size() != 2) return false;
  const Operand& image = anatomy.operands[0];
  const Expr& weights = anatomy.operands[1].value;
  const Roles roles = roles_of(anatomy.roots[0], context);
  const auto is_plain = [&](const Window& window) {
    const std::int64_t taps = extent_of(window.tap).as_integer().value_or(0);
    // A patch spans its outputs times the dilation, which wastes too much of an image whose size may be small.
    const std::int64_t widest = anatomy.narrows ? 1 : has_fixed_extents({window.position}) ? kMostParts : 4;
    return window.stride <= 2 && window.dilation <= widest && taps >= 3 && taps <= 5 &&
           std::ranges::contains(roles.rows, window.position);
  };
  const bool has_arithmetic = weights.type() == DType::kFloat32 || sums_shorts(anatomy.roots[0]);
  return has_arithmetic && context.is_constant(weights) && !context.is_constant(image.value) &&
         std::ranges::all_of(image.windows, is_plain) && roles.batch.empty() && !roles.columns.empty() &&
         roles.reduced.size() > 2 && has_fixed_extents(roles.reduced) && WinogradPatch::fitting(2, anatomy);
}

// Several tiles may shrink to one patch. These are the smallest for each.
Choices distinct_tiles(const Anatomy& anatomy, const Context& context) {
  if (anatomy.narrows) return {std::max<std::int64_t>(context.arithmetic().patch, 2)};
  const auto outputs = [&](std::int64_t tile) {
    const auto [down, across] = WinogradPatch::fitting(tile, anatomy).value().lines();
    return std::pair(down.outputs(), across.outputs());
  };
  Choices tiles{2};
  for (std::int64_t tile = 3; tile <= kLargestAccurateTile; ++tile) {
    if (outputs(tile) != outputs(tiles.back())) tiles.push_back(tile);
  }
  return tiles;
}

// An item's transformed inputs and products should both fit the second-level cache.
Schedule winograd_schedule(std::int64_t rows, std::int64_t vectors, std::int64_t side, const Anatomy& anatomy,
                           const Context& context) {
  const Roles roles = roles_of(anatomy.roots[0], context);
  std::int64_t patches = context.typical_count(roles.rows);
  std::int64_t channels = context.typical_count(roles.reduced);
  const WinogradPatch patch = WinogradPatch::fitting(side, anatomy).value();
  for (const auto& [window, line] : std::views::zip(anatomy.operands[0].windows, patch.lines())) {
    const std::int64_t extent = context.typical_count({window.position});
    patches = patches / extent * ceil_div(extent, line.outputs() * window.dilation) * window.dilation;
    channels /= line.taps();
  }
  const std::int64_t columns = context.typical_count(roles.columns);
  const std::int64_t patch_bytes =
      patch.frequencies() * (channels + (anatomy.narrows ? channels / 2 : 0) + columns) * kFloatBytes;
  const std::int64_t threads = std::min<std::int64_t>(least_items(context), context.target.threads);
  // With few patches the weights are the larger operand, so the threads divide those.
  const bool divides_weights = patches * 2 < columns;
  // Sharing the transformed inputs moves them between cores' caches, which pays only with many columns.
  constexpr std::int64_t kManyVectors = 32;
  const bool is_unfused = divides_weights && threads > 1 && has_fixed_extents(roles.rows) &&
                          columns >= kManyVectors * context.lanes_for(DType::kFloat32);
  const std::int64_t column_parts = is_unfused ? shared_evenly(fine_items(context), context) : threads;
  const std::int64_t row_parts =
      ceil_div(patches * patch_bytes, divides_weights ? 8 * context.target.l2_bytes : context.target.l2_bytes / 2);
  return {.decisions = {{decision::kWinogradTile, side},
                        {decision::kRows, rows},
                        {decision::kVectors, vectors},
                        {decision::kUnroll, usual_unroll(rows * vectors, {axis("channel", channels)}, context)},
                        {decision::kRowParts, divides_weights ? std::min(row_parts, kMostParts)
                                                              : shared_evenly(std::max(row_parts, threads), context)},
                        {decision::kColumnParts, divides_weights ? column_parts : 1},
                        {decision::kUnfused, is_unfused},
                        {decision::kTileOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
                        {decision::kItemOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
                        {decision::kPrefetch, 1}}};
}

std::vector<Schedule> defaults(const Anatomy& anatomy, const Context& context) {
  std::vector<Schedule> found;
  for (const std::int64_t side : distinct_tiles(anatomy, context)) {
    for (const std::int64_t vectors : {context.target.vector_registers > 16 ? 4 : 3, 2}) {
      const std::int64_t rows = tallest_tile(vectors, anatomy, context);
      found.push_back(winograd_schedule(rows, vectors, side, anatomy, context));
      if (rows > 4) found.push_back(winograd_schedule(rows - 1, vectors, side, anatomy, context));
    }
  }
  return found;
}

bool fits_registers(const Schedule& schedule, const Anatomy& /*anatomy*/, const Context& context) {
  return tile_fits(decision::kRows.of(schedule), decision::kVectors.of(schedule), true, context);
}

std::optional<std::string> inexactness(const Schedule& schedule) {
  if (decision::kWinogradTile.of(schedule) <= kLargestAccurateTile) return std::nullopt;
  return "its Winograd tile rounds too coarsely";
}

Choices patch_parts(const Anatomy& anatomy, const Context& context) { return row_part_counts(32, anatomy, context); }

// The transformed inputs of the whole image need a buffer of fixed size.
Choices unfused_or_not(const Anatomy& anatomy, const Context& context) {
  return on_or_off_if(has_fixed_extents(roles_of(anatomy.roots[0], context).rows));
}

}  // namespace

constexpr Decision decision::kWinogradTile{
    .name = "winograd.tile", .least = 2, .most = 6, .choices = distinct_tiles, .selects_variant = true};

Form winograd_form() {
  using namespace decision;
  return {.name = "winograd",
          .applies = applies,
          .requirement = "Winograd needs a convolution of 3x3 to 5x5 constant weights, with strides of 1 or 2",
          .narrows_patches = true,
          .decisions = {kLanes, kVectors, kRowParts.with(patch_parts), kRows, kUnroll.with(always<1, 2, 4, 8>),
                        kColumnParts, kPrefetch, kPrefetchData, kWinogradTile, kUnfused.with(unfused_or_not),
                        kTileOrder.with(always<0, 1>), kItemOrder.with(always<0, 1>)},
          .defaults = defaults,
          .fits_registers = fits_registers,
          // The transforms cancel large terms, the more so the larger the tile.
          .error = {.mixes_values = true, .tolerance = 3e-4, .inexactness = inexactness},
          .outline = winograd_outline};
}

}  // namespace tilewright
