#include "schedules/emit/tile_emitter.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "schedules/emit/guards.h"
#include "schedules/emit/register_tile.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLongestChunkedStrip = 32;

// The lengths that the last, short tile can have, with -1 for one that is known only at run time.
void add_tail_lengths(const Expr& extent, std::int64_t tile, std::set<std::int64_t>& lengths) {
  if (const auto remainder = floor_mod(extent, tile).as_integer()) {
    if (*remainder != 0) lengths.insert(*remainder);
  } else if (const Exprs choices = collect(extent, Op::kMin); !choices.empty() && choices[0]->contains(Op::kAxis)) {
    for (const Expr& choice : choices[0]->operands)
      add_tail_lengths(replace(extent, choices[0], choice), tile, lengths);
  } else {
    lengths.insert(-1);
  }
}

class NestEmitter {
 public:
  NestEmitter(const TiledNest& tiled, const Context& context, std::vector<Buffer>& buffers)
      : nest_(tiled.nest),
        context_(context),
        axes_(tiled.nest.axes),
        tiling_(tiled.tiling),
        chunks_(chunk_count(tiled)),
        strip_length_(strip_length(tiled, context)),
        tile_(tiled, chunks_ == 1 ? 1 : strip_length_, context, buffers) {}

  Statements emit() {
    if (strip_length_ == 0) return loops(0);
    const Expr strips = ceil_div(extent_of(axes_.back()), tiling_.points_along(axes_.back()) * strip_length_);
    if (strips->bounds.max <= 1) return loops(0);
    strip_ = axis("strip", strips);
    return {For{strip_, 0, strips, loops(0)}};
  }

 private:
  // Partial sums take room for each tile of a strip, so with chunks there is always a strip.
  std::int64_t strip_length(const TiledNest& tiled, const Context& context) const {
    if (axes_.empty() || !tiled.nest.reduction()) return 0;
    const std::int64_t tiles = ceil_div(context.typical_count({axes_.back()}), tiling_.points_along(axes_.back()));
    if (tiling_.strip > 0 && tiling_.strip < tiles && axes_.size() > 1) return tiling_.strip;
    return chunks_ == 1 ? 0 : std::min(tiles, kLongestChunkedStrip);
  }

  Statements loops(std::size_t level) {
    if (level == axes_.size()) {
      const bool is_chunked = chunks_ > 1;
      return tile_.body(spans_, {chunk_, is_chunked ? spans_.back().tile - strip_ * strip_length_ : 0});
    }
    if (level + 1 < axes_.size() || chunks_ == 1) return tiles_along(level);
    chunk_ = axis("chunk", chunks_);
    return {For{chunk_, 0, chunks_, tiles_along(level)}};
  }

  Statements tiles_along(std::size_t level) {
    const Expr& whole = axes_[level];
    const Expr& extent = extent_of(whole);
    const std::int64_t points = tiling_.points_along(whole);
    const Expr full_tiles = floor_div(extent, points);
    const bool in_strips = level + 1 == axes_.size() && !strip_.is(0);
    const auto body = [&](const Expr& tile, std::int64_t count, bool is_ragged) {
      return loops_inside({whole, tile, tile * points, count, is_ragged});
    };

    Statements out;
    if (full_tiles.is(1) && !in_strips) {
      out = body(0, points, false);
    } else if (!full_tiles.is(0)) {
      const Expr tile = axis(whole->name + "_tile", full_tiles);
      const Expr end = in_strips ? min(full_tiles, (strip_ + 1) * strip_length_) : full_tiles;
      out.emplace_back(For{tile, in_strips ? strip_ * strip_length_ : 0, end, body(tile, points, false)});
    }

    std::set<std::int64_t> lengths;
    add_tail_lengths(extent, points, lengths);
    if (lengths.empty()) return out;
    const bool is_ragged = lengths.size() > 1 || lengths.contains(-1);
    const Expr has_tail = 0 < floor_mod(extent, points) && 0 < extent;
    if (is_ragged && !nest_.reduction() && !tiling_.holds_vectors(whole) && points > kTransposedReads) {
      append_if(has_tail, tail_of_transposition(level), out);
      return out;
    }
    // A name for the tile keeps the addresses of its body linear.
    const Expr tile = full_tiles.op() == Op::kConstant ? full_tiles : axis(whole->name + "_tail", full_tiles + 1);
    Statements tail;
    if (tile != full_tiles) tail.emplace_back(Assign{tile, full_tiles});
    const std::vector<std::int64_t> counts =
        is_ragged ? tail_lengths(nest_, whole, tiling_, context_) : std::vector{*lengths.begin()};
    Statements longer = body(tile, counts.back(), is_ragged);
    for (const std::int64_t count : counts | std::views::reverse | std::views::drop(1))
      longer = {If{floor_mod(extent, points) <= count, body(tile, count, true), std::move(longer)}};
    tail.append_range(std::move(longer));
    const Expr is_in_strip = in_strips ? eq(strip_, floor_div(full_tiles, strip_length_)) : Expr(true);
    append_if(has_tail && is_in_strip, std::move(tail), out);
    return out;
  }

  // Rows that repeat the last one would be gathered. So these go four at a time, and the last four overlap the others.
  Statements tail_of_transposition(std::size_t level) {
    const Expr& whole = axes_[level];
    const Expr& extent = extent_of(whole);
    const std::int64_t points = tiling_.points_along(whole);
    const Expr left = floor_mod(extent, points);
    const Expr group = axis(whole->name + "_group", ceil_div(points, kTransposedReads));
    const Expr first = axis(whole->name + "_first", max(extent - (kTransposedReads - 1), 1));
    Statements rows{Assign{first, min(extent - left + group * kTransposedReads, extent - kTransposedReads)}};
    rows.append_range(loops_inside({whole, group, first, kTransposedReads, false}));
    return {If{kTransposedReads <= extent,
               {For{group, 0, ceil_div(left, kTransposedReads), std::move(rows)}},
               loops_inside({whole, 0, 0, kTransposedReads - 1, true})}};
  }

  Statements loops_inside(const Span& span) {
    spans_.push_back(span);
    Statements statements = loops(spans_.size());
    spans_.pop_back();
    return statements;
  }

  const Nest& nest_;
  const Context& context_;
  const Exprs& axes_;
  const Tiling& tiling_;
  std::int64_t chunks_;
  std::int64_t strip_length_;
  RegisterTile tile_;
  Expr strip_;
  Expr chunk_;
  std::vector<Span> spans_;
};

Statements emit_repair(const Repair& repair, const Context& context, std::vector<Buffer>& buffers) {
  Statements out;
  for (const TiledNest& tiled : repair.survey) out.append_range(NestEmitter(tiled, context, buffers).emit());
  const Expr is_needed = with_guarded_reads({repair.is_needed}, [](const Expr&) { return Expr(true); })[0];
  Statements body{If{is_needed, NestEmitter(repair.plain, context, buffers).emit()}};
  for (const Expr& part : repair.parts | std::views::reverse) body = {For{part, 0, extent_of(part), body}};
  out.append_range(std::move(body));
  return out;
}

Phase emit_phase(const PhaseOutline& outlined, const Context& context, std::vector<Buffer>& buffers) {
  const Shape counts = extents_of(outlined.items);
  Phase phase{.item = axis("item", product(counts))};
  for (const auto& [item, index] : std::views::zip(outlined.items, unflatten_index(phase.item, counts))) {
    phase.body.emplace_back(Assign{item, index});
  }
  Statements nests;
  for (const TiledNest& tiled : outlined.nests) nests.append_range(NestEmitter(tiled, context, buffers).emit());
  if (const std::optional<Expr>& step = outlined.step) nests = {For{*step, 0, extent_of(*step), std::move(nests)}};
  phase.body.append_range(std::move(nests));
  if (outlined.repair) phase.body.append_range(emit_repair(*outlined.repair, context, buffers));
  return phase;
}

}  // namespace

Kernel emit_kernel(const Outline& outline, const Context& context) {
  Kernel kernel{.buffers = outline.buffers, .sizes = context.workload.task->sizes};
  for (const PhaseOutline& outlined : outline.prepare)
    kernel.prepare.push_back(emit_phase(outlined, context, kernel.buffers));
  const std::size_t end_of_prepare = kernel.buffers.size();
  for (const PhaseOutline& outlined : outline.run) kernel.run.push_back(emit_phase(outlined, context, kernel.buffers));

  // The phases that pack weights cannot use symbolic sizes, so their scratch buffers get a layout of their own.
  std::array<Expr, 2> scratch_bytes{0, 0};
  for (std::size_t id = 0; id < kernel.buffers.size(); ++id) {
    constexpr std::int64_t kAlignment = 64;
    Buffer& buffer = kernel.buffers[id];
    if (buffer.role != BufferRole::kScratch) continue;
    Expr& end = scratch_bytes[id >= outline.buffers.size() && id < end_of_prepare ? 0 : 1];
    buffer.scratch_offset = end;
    end = end + ceil_div(buffer.elements * bytes_of(buffer.type), kAlignment) * kAlignment;
  }
  for (Phase& phase : kernel.prepare) phase.scratch_bytes = scratch_bytes[0];
  for (Phase& phase : kernel.run) phase.scratch_bytes = scratch_bytes[1];
  return kernel;
}

}  // namespace tilewright
