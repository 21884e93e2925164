#include "schedules/blocking.h"

#include <algorithm>
#include <ranges>

#include "graph/dataflow.h"
#include "ir/algebra.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

struct Range {
  Expr origin;
  Expr extent;
};

// What an index covers as the reader's own axes run, if it rises evenly with each.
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
  if (needed && may_be_empty) needed->extent = min(needed->extent, whole.extent - needed->origin);
  return needed.value_or(whole);
}

// The most that any work item needs.
Expr room_for(const Range& range, const Expr& axis) {
  if (!range.extent->contains(Op::kAxis)) return max(range.extent, 0);
  return min(range.extent->bounds.max, extent_of(axis));
}

}  // namespace

void cut(const Exprs& axes, std::int64_t parts, const Tiling& tiling, const Context& context, Blocks& blocks) {
  for (const Expr& axis : axes) {
    const std::int64_t tile = tiling.points_along(axis);
    const std::int64_t tiles = ceil_div(context.typical_count({axis}), tile);
    // An axis of unknown length is cut even now, so that a longer one gives more items rather than larger ones.
    if (extent_of(axis).op() != Op::kConstant ? parts > 1 || axis == axes.front() : parts > 1 && tiles > 1) {
      blocks[axis->name] = ceil_div(tiles, parts) * tile;
    }
    parts = ceil_div(parts, tiles);
  }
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

std::vector<Nest> place_locals(const std::vector<Local>& locals, Nest last, Outline& outline) {
  std::vector<Nest> nests{std::move(last)};
  for (const Local& local : locals | std::views::reverse) {
    Nest producer;
    Bindings global;
    Exprs origins;
    Exprs own;
    Shape room;
    for (const std::size_t position : local.storage_order) {
      const Expr& whole = local.axes[position];
      const Range range = needed_range(local, position, nests);
      const Expr part = range.extent.is(1) ? Expr(0) : axis(whole->name, range.extent);
      if (!part.is(0)) producer.axes.push_back(part);
      if (!whole.is(0)) global.emplace(whole->name, range.origin + part);
      origins.push_back(range.origin);
      own.push_back(part);
      room.push_back(room_for(range, whole));
    }
    outline.buffers[local.buffer].elements = product(room);
    const auto stored_at = [&](const Exprs& indices) {
      return load(local.value.type(), local.buffer, {flatten_index(indices, room)});
    };
    for (Nest& reader : nests) {
      reader.writes[0].value = rewrite(reader.value(), [&](const Expr& part) -> std::optional<Expr> {
        if (!part->contains(Op::kLoad)) return part;
        if (part.op() != Op::kLoad || part->id() != local.buffer) return std::nullopt;
        Exprs indices;
        for (const auto [position, origin] : std::views::zip(local.storage_order, origins))
          indices.push_back(part[position] - origin);
        return stored_at(indices);
      });
    }
    producer.writes = {{stored_at(own), substitute(local.value, global)}};
    nests.insert(nests.begin(), std::move(producer));
  }
  return nests;
}

}  // namespace tilewright
