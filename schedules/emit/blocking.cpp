#include "schedules/emit/blocking.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graph/dataflow.h"
#include "ir/algebra.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace tilewright {
namespace {

struct Range {
  Expr origin;
  Expr extent;
};

// The range of an index over the reader's loops, if it is linear in each with a stride that is not negative.
std::optional<Range> range_of(const Expr& index, const Nest& reader) {
  Range range{index, 1};
  for (const Exprs& axes : {reader.axes, reader.reduced_axes()}) {
    for (const Expr& axis : axes) {
      const std::optional<Expr> stride = stride_along(index, axis);
      if (!stride || (*stride)->bounds.min < 0 || (*stride)->contains(Op::kAxis)) return std::nullopt;
      range.origin = range.origin - *stride * axis;
      range.extent = range.extent + *stride * (extent_of(axis) - 1);
    }
  }
  return range;
}

Range needed_range(const Local& local, std::size_t position, const std::vector<Nest>& readers) {
  if (local.axes[position].is(0)) return {0, 1};
  Range whole{0, extent_of(local.axes[position])};
  std::optional<Range> needed;
  for (const Nest& reader : readers) {
    for (const Expr& load : loads_of(reader.value(), local.buffer)) {
      const std::optional<Range> range = range_of(load[position], reader);
      if (!range || (needed && needed->origin != range->origin)) return whole;
      needed = Range{range->origin, needed ? max(needed->extent, range->extent) : range->extent};
    }
  }
  // With an empty reduction, the formula for the extent means nothing.
  const bool may_be_empty = whole.extent->bounds.min <= 0;
  if (needed && may_be_empty && !local.is_read_past_edges)
    needed->extent = min(needed->extent, whole.extent - needed->origin);
  return needed.value_or(whole);
}

// The most that any work item needs.
Expr room_for(const Range& range, const Expr& axis, const Local& local) {
  if (!range.extent->contains(Op::kAxis)) return max(range.extent, 0);
  const std::int64_t most = range.extent->bounds.max;
  if (!local.is_read_past_edges) return min(most, extent_of(axis));
  check(most <= std::numeric_limits<std::int32_t>::max(), "a work item's part of a padded stage is bounded");
  return most;
}

// Long rows start on a vector, and do not all fall into the same few sets of the cache.
Expr pitch_for(const Expr& row, DType type, const Context& context) {
  constexpr std::int64_t kCollidingBytes = 1024;
  const std::int64_t vector = context.target.vector_bytes / bytes_of(type);
  if (row->bounds.max <= 4 * vector) return row;
  const Expr aligned = ceil_div(row, vector) * vector;
  return floor_mod(aligned * bytes_of(type), kCollidingBytes).is(0) ? aligned + vector : aligned;
}

// How much of the start of a range the work item's previous step has computed.
Expr kept_from_last_step(const Range& range, const Local& local) {
  if (!local.slides_with || !depends_on(range.origin, *local.slides_with)) return 0;
  const Expr& step = *local.slides_with;
  const Expr overlap = substitute(range.origin + range.extent, {{step->name, step - 1}}) - range.origin;
  return provably_at_most(overlap, 0) ? 0 : select(0 < step, max(min(overlap, range.extent), 0), 0);
}

// One work item's part of a local.
class Placement {
 public:
  Placement(const Local& local, const std::vector<Nest>& readers, const Context& context) : local_(local) {
    for (const std::size_t position : local.storage_order) {
      const Expr& whole = local.axes[position];
      Range& held = held_.emplace_back(needed_range(local, position, readers));
      room_.push_back(room_for(held, whole, local));
      if (const Expr kept = ring_ ? 0 : kept_from_last_step(held, local); !kept.is(0)) {
        ring_ = held_.size() - 1;
        held = {held.origin + kept, held.extent - kept};
      }
      if (local.is_read_past_edges && !whole.is(0)) {
        const Expr begin = clamp(-held.origin, 0, held.extent);
        real_.push_back({begin, clamp(extent_of(whole) - held.origin, begin, held.extent) - begin});
      } else {
        real_.push_back({0, held.extent});
      }
    }
    if (room_.size() > 1 && ring_ != room_.size() - 1)
      room_.back() = pitch_for(room_.back(), local.value.type(), context);
  }

  Expr elements() const { return product(room_); }

  // A reader's load, as a load of the scratch memory.
  Expr placed(const Expr& load) const {
    Exprs indices;
    for (const auto [position, held] : std::views::zip(local_.storage_order, held_))
      indices.push_back(load[position] - held.origin);
    return stored_at(indices);
  }

  std::vector<Nest> producers() const {
    std::vector<Nest> nests;
    for (std::size_t level = 0; local_.border && level < held_.size(); ++level) {
      const Expr end = real_[level].origin + real_[level].extent;
      for (const Range& side : {Range{0, real_[level].origin}, Range{end, held_[level].extent - end}}) {
        if (side.extent.is(0)) continue;
        std::vector<Range> box(real_.begin(), real_.begin() + static_cast<std::ptrdiff_t>(level));
        box.push_back(side);
        for (const Range& inner : held_ | std::views::drop(level + 1)) box.push_back({0, inner.extent});
        nests.push_back(filling(box, *local_.border));
      }
    }
    nests.push_back(filling(real_, local_.value));
    return nests;
  }

 private:
  Expr stored_at(Exprs indices) const {
    if (ring_) indices[*ring_] = floor_mod(indices[*ring_] + held_[*ring_].origin, room_[*ring_]);
    return load(local_.value.type(), local_.buffer, {flatten_index(indices, room_)});
  }

  Nest filling(const std::vector<Range>& box, const Expr& value) const {
    Nest nest;
    Bindings global;
    Exprs indices;
    for (const auto [position, held, range] : std::views::zip(local_.storage_order, held_, box)) {
      const Expr& whole = local_.axes[position];
      const Expr part = range.extent.is(1) ? Expr(0) : axis(whole->name, range.extent);
      if (!part.is(0)) nest.axes.push_back(part);
      if (!whole.is(0)) global.emplace(whole->name, held.origin + range.origin + part);
      indices.push_back(range.origin + part);
    }
    nest.writes = {{stored_at(indices), substitute(value, global)}};
    return nest;
  }

  const Local& local_;
  // For each axis, in the order of storage:
  std::vector<Range> held_;  // What the readers load.
  std::vector<Range> real_;  // The part of that which lies within the tensor, counted from its start.
  Shape room_;
  std::optional<std::size_t> ring_;  // The axis that is one, if any. Its `held_` is only what a step adds.
};

// An open axis that is longer than typical gives more items rather than larger ones. One that is much shorter still
// gives every thread some.
Expr tiles_in_open_block(const Expr& axis, std::int64_t tile, std::int64_t typical_tiles, std::int64_t parts,
                         std::int64_t parts_for_threads) {
  constexpr std::int64_t kWorthAnItem = 8;
  if (parts == 1) return tile > 1 ? std::max(typical_tiles, kWorthAnItem) : typical_tiles;
  const std::int64_t fewest_parts = std::min(parts, parts_for_threads);
  if (extent_of(axis)->contains(Op::kAxis)) return ceil_div(typical_tiles, parts);
  return clamp(ceil_div(extent_of(axis), tile * fewest_parts), 1, ceil_div(typical_tiles, parts));
}

}  // namespace

void cut(const Exprs& axes, std::int64_t parts, const Tiling& tiling, const Context& context, Blocks& blocks,
         std::int64_t other_parts) {
  const std::int64_t parts_for_threads = ceil_div(2L * context.target.threads, other_parts);
  for (const Expr& axis : axes) {
    const std::int64_t tile = tiling.points_along(axis);
    const std::int64_t tiles = ceil_div(context.typical_count({axis}), tile);
    if (extent_of(axis).op() == Op::kConstant) {
      if (parts > 1 && tiles > 1) blocks[axis->name] = ceil_div(tiles, parts) * tile;
    } else if (parts > 1 || axis == axes.front()) {
      blocks[axis->name] = tiles_in_open_block(axis, tile, tiles, parts, parts_for_threads) * tile;
    }
    parts = ceil_div(parts, tiles);
  }
}

void cut_when_large(const Exprs& axes, const Nest& nest, const Tiling& tiling, const Context& context, Blocks& blocks) {
  constexpr std::int64_t kPointsWorthAnItem = 1 << 15;
  const auto tiles_along = [&](const Expr& axis) {
    return ceil_div(context.typical_count({axis}), tiling.points_along(axis));
  };
  const auto outermost = std::ranges::find_if(axes, [&](const Expr& axis) { return tiles_along(axis) > 1; });
  if (outermost == axes.end()) return;
  Exprs inside(std::ranges::find(nest.axes, *outermost) + 1, nest.axes.end());
  inside.append_range(nest.reduced_axes());
  if (has_fixed_extents(inside) && has_fixed_extents({*outermost})) return;
  const std::int64_t tile = tiling.points_along(*outermost);
  const std::int64_t typical = std::max<std::int64_t>(context.typical_count(inside), 1);
  const std::int64_t tiles = std::max(tiles_along(*outermost), kPointsWorthAnItem / (tile * typical));
  blocks[(*outermost)->name] = clamp(floor_div(tiles * typical, max(product(extents_of(inside)), 1)), 1, tiles) * tile;
}

Blocked block(const Nest& nest, const Blocks& blocks, const Exprs& item_order) {
  Exprs items;
  Bindings bindings;
  std::map<std::string, Expr> inside;
  for (const Expr& whole : item_order) {
    const auto found = blocks.find(whole->name);
    if (found == blocks.end()) continue;
    const Expr size = found->second;
    const Expr& extent = extent_of(whole);
    const Expr item = axis(whole->name + "_item", ceil_div(extent, size));
    const Expr part = size.is(1)
                          ? Expr(0)
                          : axis(whole->name, floor_mod(extent, size).is(0) ? size : min(size, extent - item * size));
    items.push_back(item);
    inside.emplace(whole->name, part);
    bindings.emplace(whole->name, item * size + part);
  }
  Exprs axes;
  for (const Expr& whole : nest.axes) axes.push_back(inside.contains(whole->name) ? inside[whole->name] : whole);
  std::erase(axes, Expr(0));
  return {items, substitute(nest, bindings, axes)};
}

std::vector<Nest> place_locals(const std::vector<Local>& locals, Nest last, const Context& context, Outline& outline) {
  std::vector<Nest> nests{std::move(last)};
  for (const Local& local : locals | std::views::reverse) {
    const Placement placement(local, nests, context);
    outline.buffers[local.buffer].elements = placement.elements();
    for (Nest& reader : nests) {
      reader.writes[0].value = rewrite(reader.value(), [&](const Expr& part) -> std::optional<Expr> {
        if (!part->contains(Op::kLoad)) return part;
        return part.op() == Op::kLoad && part->id() == local.buffer ? std::optional(placement.placed(part))
                                                                    : std::nullopt;
      });
    }
    nests.insert_range(nests.begin(), placement.producers());
  }
  return nests;
}

}  // namespace tilewright
