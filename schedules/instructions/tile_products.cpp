#include "schedules/instructions/tile_products.h"

#include <algorithm>
#include <ranges>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "target/tile_instructions.h"

namespace tilewright {
namespace {

constexpr int kTilesOfFactor = 2;
constexpr int kTilesOfSums = kTilesOfFactor * kTilesOfFactor;
constexpr std::int64_t kMostRows = kTilesOfFactor * kTileSide;
static_assert(kTilesOfSums + 2 * kTilesOfFactor == kTileRegisters);

std::optional<Expr> step_in_whole_tiles(const Nest& nest) {
  const Expr first = nest.reduction().value()[0][0];
  if (first.op() != Op::kLoad) return std::nullopt;
  for (const Expr& step : nest.reduced_axes()) {
    if (stride_along(first->operands.back(), step) == 1 && floor_mod(extent_of(step), kTileSide).is(0)) return step;
  }
  return std::nullopt;
}

}  // namespace

bool suits_tile_registers(const Nest& nest, const Context& context) {
  constexpr std::int64_t kFewestRows = 6;
  constexpr std::int64_t kShortestSum = 32;
  if (!context.arithmetic().uses_tile_registers || !is_contraction(nest.value())) return false;
  const Roles roles = roles_of(nest, context);
  if (roles.rows.empty() || context.typical_count({roles.rows.back()}) < kFewestRows || roles.columns.empty() ||
      context.typical_count({roles.columns.back()}) < kTileSide)
    return false;
  if (nest.reduction().value()[0].op() == Op::kDot) return step_in_whole_tiles(nest).has_value();
  return is_matrix_product(nest, context) && context.typical_count(roles.reduced) >= kShortestSum;
}

PaddedSum::PaddedSum(const Exprs& steps, const Expr& first_words) : steps_(steps) {
  const auto filled_share = [&](const Expr& step) {
    if (!depends_on(first_words, step)) return 0.0;  // A window's taps are no axis of the copy.
    // A symbolic length may be long.
    const std::int64_t length = extent_of(step).as_integer().value_or(4 * kTileSide + 1);
    return static_cast<double>(length) / static_cast<double>(round_up(length, kTileSide));
  };
  const auto inner_first = steps_ | std::views::reverse;
  Expr& chosen = *std::ranges::max_element(inner_first, {}, filled_share);
  unpadded_ = chosen;
  chosen = padded_ = axis(chosen->name, ceil_div(extent_of(chosen), kTileSide) * kTileSide);
}

Expr PaddedSum::with_zeros(const Expr& words) const {
  return select(padded_ < extent_of(unpadded_), substitute(words, {{unpadded_->name, padded_}}), 0);
}

std::optional<TileProducts> TileProducts::of(const TiledNest& tiled, const Context& context,
                                             std::vector<Buffer>& buffers) {
  const auto& [nest, tiling] = tiled;
  if (!tiling.in_tile_registers || !is_contraction(nest.value())) return std::nullopt;
  const Expr term = nest.reduction().value()[0];
  if (term.op() != Op::kDot || tile_instruction_for(dot_of(*term), context.target) == nullptr) return std::nullopt;
  const std::optional<Expr> step = step_in_whole_tiles(nest);
  const Exprs rows = roles_of(nest, context).rows;
  if (!step || rows.empty() || term[1].op() != Op::kLoad) return std::nullopt;

  const auto role_of = [&](const Expr& factor) { return buffers[factor->id()].role; };
  const auto is_copy = [&](const Expr& factor) {
    return role_of(factor) == BufferRole::kScratch || role_of(factor) == BufferRole::kTemporary;
  };
  const std::optional<Expr> row_stride = stride_along(term[0][0], rows.back());
  const std::optional<Expr> step_stride = stride_along(term[1][0], *step);
  const bool has_vectors = role_of(term[1]) == BufferRole::kPacked ||
                           (is_copy(term[1]) && context.typical_stride(term[1][0], tiling.vector_axis) == 1);
  if (!is_copy(term[0]) || !has_vectors || !row_stride || !step_stride) return std::nullopt;

  const auto add_room = [&](const Expr& factor, const Expr& words) {
    if (is_copy(factor)) buffers[factor->id()].elements = buffers[factor->id()].elements + words;
  };
  add_room(term[0], kMostRows * *row_stride);
  add_room(term[1], kTilesOfFactor * kTileSide);
  TileProducts products;
  products.term_ = term;
  products.steps_ = nest.reduced_axes();
  products.tiled_step_ = *step;
  products.row_axis_ = rows.back();
  products.strides_ = {*row_stride, *step_stride};
  products.sums_ = static_cast<int>(buffers.size());
  buffers.push_back({BufferRole::kScratch, term.type(), kTilesOfSums * kMostRows * kTileSide});
  return products;
}

Statements TileProducts::multiply(const std::vector<Bindings>& vectors, const Expr& row,
                                  const Prefetcher& prefetch) const {
  Exprs loops;
  Bindings step;
  for (const Expr& whole : steps_) {
    const std::int64_t length = whole == tiled_step_ ? kTileSide : 1;
    loops.push_back(axis(whole->name + "_step", floor_div(extent_of(whole), length)));
    step.emplace(whole->name, loops.back() * length);
  }

  Statements out;
  Statements body;
  Statements stores;
  prefetch(step, body);
  // A tile is loaded just before its first use, so that the loads overlap the products.
  std::array<Exprs, 2> loaded;
  const auto tile_of = [&](std::size_t factor, const Expr& term) {
    const Expr& words = term[factor];
    const auto position = std::ranges::find(loaded[factor], words) - loaded[factor].begin();
    check(position < kTilesOfFactor, "a register tile fits the tile registers");
    const auto tile = static_cast<int>(kTilesOfSums + kTilesOfFactor * factor + position);
    if (position == std::ssize(loaded[factor])) {
      loaded[factor].push_back(words);
      body.emplace_back(MoveTile{MoveTile::kLoad, tile, words->id(), words[0], strides_[factor]});
    }
    return tile;
  };
  for (std::int64_t first_row = 0; first_row < extent_of(row)->integer; first_row += kTileSide) {
    for (const auto& [vector, at] : std::views::enumerate(vectors)) {
      const Expr term =
          substitute(substitute(substitute(term_, at), step), {{row->name, first_row}, {lane(1)->name, 0}});
      const auto sums = static_cast<int>(stores.size());
      check(sums < kTilesOfSums, "a register tile fits the tile registers");
      out.emplace_back(ClearTile{sums});
      const MultiplyTiles product{dot_of(*term_), sums, tile_of(0, term), tile_of(1, term)};
      body.emplace_back(product);
      stores.emplace_back(MoveTile{MoveTile::kStore, sums, sums_, sum(vector, first_row, 0)[0], kTileSide});
    }
  }
  for (const Expr& loop : loops | std::views::reverse) body = {For{loop, 0, extent_of(loop), body}};
  out.append_range(std::move(body));
  out.append_range(std::move(stores));
  return out;
}

Expr TileProducts::sum(std::size_t vector, const Expr& row, const Expr& lane) const {
  return read(term_.type(), sums_, (static_cast<std::int64_t>(vector) * kMostRows + row) * kTileSide + lane, true);
}

}  // namespace tilewright
