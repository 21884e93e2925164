// The schedules of a chain: how its rows are cut, and a register tile for each of its layers.
#include "graph/patterns/chain.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/emit/operands.h"
#include "schedules/emit/tile_emitter.h"
#include "schedules/forms/rules_of_thumb.h"
#include "schedules/space/estimate.h"
#include "schedules/space/features.h"
#include "schedules/templates/chain/bands.h"
#include "schedules/templates/template.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr const char* kPartsPerThread = "parts.each";
constexpr const char* kBand = "band";
constexpr std::int64_t kMostLayers = 3;

const Choices kBands{1, 2, 3, 4, 6, 8, 12, 24, 48, 96, 192};

std::string of_layer(std::int64_t layer, std::string_view decision) { return concat("stage", layer, ".", decision); }

struct Tile {
  std::int64_t rows = 1;
  std::int64_t vectors = 1;
};

class ChainTemplate final : public KernelTemplate {
 public:
  explicit ChainTemplate(const Context& context) : context_(context), bands_(context) {}

  std::string_view name() const override { return "chain"; }

  std::vector<Knob> knobs() const override {
    std::vector<Knob> knobs{{kPartsPerThread, {1, 2, 3, 4, 8}}, {kBand, kBands}, {decision::kPrefetch, {0, 1}}};
    for (std::int64_t layer = 0; layer < kMostLayers; ++layer) {
      knobs.push_back({of_layer(layer, "rows"), {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14}, layer < layers_});
      knobs.push_back({of_layer(layer, "vectors"), {1, 2, 3, 4, 5, 6}, layer < layers_});
      knobs.push_back({of_layer(layer, "order"), {1, 2}, layer < layers_});
    }
    return knobs;
  }

  Schedule default_schedule() const override {
    constexpr std::int64_t kRowsWorthBorder = 24;
    Schedule schedule{std::string(name())};
    for (const Knob& knob : knobs()) schedule.decisions[knob.name] = knob.choices.front();
    const std::int64_t rows_each = bands_.typical_rows() / context_.target.threads;
    schedule.decisions[kPartsPerThread] = rows_each >= 2 * std::max(kRowsWorthBorder, bands_.rows_that_fit()) ? 2 : 1;
    schedule.decisions[kBand] = *std::prev(std::ranges::upper_bound(kBands, bands_.rows_that_fit()));
    schedule.decisions[decision::kPrefetch] = has_large_weights();
    const Outline untiled = cut_into_bands(schedule);
    for (std::int64_t layer = 0; const TiledNest& tiled : untiled.run[0].nests) {
      if (!is_contraction(tiled.nest.value())) continue;
      const Tile tile = best_tile(canonical(tiled.nest, context_), untiled);
      schedule.decisions[of_layer(layer, "rows")] = tile.rows;
      schedule.decisions[of_layer(layer, "vectors")] = tile.vectors;
      layer = std::min(layer + 1, kMostLayers - 1);
    }
    return schedule;
  }

  bool fits_registers(const Schedule& schedule) const override {
    return std::ranges::all_of(std::views::iota(0L, kMostLayers), [&](std::int64_t layer) {
      const Tile tile = tile_of(layer, schedule);
      return tile_fits(tile.rows, tile.vectors, true, context_);
    });
  }

  std::map<std::string, double> features(const Schedule& schedule) const override {
    const std::vector<float> values = features_of(outline(schedule), context_);
    return {std::from_range, std::views::zip(names_of_features(), values)};
  }

  Kernel lower(const Schedule& schedule) const override { return emit_kernel(outline(schedule), context_); }

 private:
  static Tile tile_of(std::int64_t layer, const Schedule& schedule) {
    return {schedule.get(of_layer(layer, "rows")), schedule.get(of_layer(layer, "vectors"))};
  }

  bool has_large_weights() const {
    std::int64_t elements = 0;
    for (const TaskInput& input : context_.workload.task->inputs)
      elements += input.is_constant ? context_.typical(product(input.type.shape)) : 0;
    return elements * kFloatBytes > context_.target.l2_bytes / 2;
  }

  Outline cut_into_bands(const Schedule& schedule) const {
    const std::int64_t parts =
        ceil_div(schedule.get(kPartsPerThread) * context_.target.threads, bands_.typical_images());
    return bands_.outline(parts, schedule.get(kBand));
  }

  // Also packs the layer's weights, unless they differ from band to band.
  TiledNest tiled_layer(Nest nest, const Tile& tile, LoopOrder order, bool prefetches, Outline& outline) const {
    constexpr std::int64_t kMostUnrolledTaps = 9;
    const Roles roles = roles_of(nest, context_);
    const std::int64_t taps = context_.typical_count(roles.reduced);
    const std::int64_t unroll = !roles.columns.empty() ? usual_unroll(tile.rows * tile.vectors, roles.reduced, context_)
                                : taps <= kMostUnrolledTaps
                                    ? taps
                                    : std::min(context_.typical_count({roles.reduced.back()}), kMostUnrolledTaps);
    const Tiling tiling = make_tiling(nest,
                                      {.decisions = {{decision::kRows, tile.rows},
                                                     {decision::kVectors, tile.vectors},
                                                     {decision::kUnroll, unroll},
                                                     {decision::kPrefetch, prefetches}}},
                                      context_);
    const Expr term = nest.reduction().value()[0];
    for (const Expr& factor : term->operands) {
      const auto is_own = [&](const Expr& axis) {
        return has_fixed_extents({axis}) &&
               (std::ranges::contains(nest.axes, axis) || std::ranges::contains(roles.reduced, axis));
      };
      if (context_.is_constant(factor) && std::ranges::all_of(axes_in(factor), is_own))
        nest = with_replaced(nest, term, replace(term, factor, pack(factor, {}, nest, tiling, context_, outline)));
    }
    nest.axes = in_order(nest.axes, roles, order);
    return {nest, tiling};
  }

  Tile best_tile(const Nest& nest, const Outline& untiled) const {
    const bool is_depthwise = roles_of(nest, context_).columns.empty();
    std::vector<Tile> tiles;
    for (const std::int64_t vectors : is_depthwise ? Choices{2, 1} : Choices{4, 3, 2, 1}) {
      for (const std::int64_t rows : is_depthwise ? Choices{7, 8, 5, 4} : Choices{14, 12, 10, 8, 7, 6, 5, 4, 3}) {
        if (rows <= tallest_tile(vectors, context_)) tiles.push_back({rows, vectors});
      }
    }
    return std::ranges::min(tiles, {}, [&](const Tile& tile) {
      Outline alone{.buffers = untiled.buffers};
      alone.run = {{.nests = {tiled_layer(nest, tile, LoopOrder::kAsInMemory, false, alone)}}};
      return estimate(alone, context_).work;
    });
  }

  Outline outline(const Schedule& schedule) const {
    Outline outline = cut_into_bands(schedule);
    std::vector<TiledNest> nests;
    for (std::int64_t layer = 0; const TiledNest& untiled : std::exchange(outline.run[0].nests, {})) {
      const Nest nest = canonical(untiled.nest, context_);
      if (is_contraction(nest.value())) {
        const auto order = static_cast<LoopOrder>(schedule.get(of_layer(layer, "order")));
        nests.push_back(
            tiled_layer(nest, tile_of(layer, schedule), order, schedule.get(decision::kPrefetch) != 0, outline));
        layer = std::min(layer + 1, kMostLayers - 1);
      } else {
        nests.push_back(
            {nest, make_tiling(nest, {.decisions = {{decision::kVectors, 2}, {decision::kRows, 4}}}, context_)});
      }
    }
    outline.run[0].nests = std::move(nests);
    return outline;
  }

  const Context& context_;
  Bands bands_;
  std::int64_t layers_ = std::ranges::count_if(context_.workload.task->stages, is_contraction, &Stage::body);
};

}  // namespace

std::unique_ptr<KernelTemplate> chain_template(const Context& context) {
  return is_chain(*context.workload.task) ? std::make_unique<ChainTemplate>(context) : nullptr;
}

}  // namespace tilewright
