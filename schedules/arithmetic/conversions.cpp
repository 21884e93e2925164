#include "schedules/arithmetic/conversions.h"

#include <algorithm>
#include <ranges>

namespace tilewright {

// A row's statistic is one chain of additions, so several rows have to be under way.
std::vector<TiledNest> tiled_conversion(const Nest& nest, const Context& context) {
  const Schedule schedule{.decisions = {{decision::kVectors, 2}, {decision::kRows, 7}}};
  std::vector<TiledNest> pieces;
  for (const Nest& piece : partition(nest, nest.reduction() ? 0 : nest.axes.size(), context))
    pieces.push_back({piece, make_tiling(piece, schedule, context)});
  return pieces;
}

Nest convert_once(const std::vector<Local>& locals, const Nest& reader, const Context& context, Outline& outline) {
  constexpr std::int64_t kWordsInItem = 1 << 12;
  std::vector<Nest> nests = place_locals(locals, reader, context, outline);
  for (const Local& local : locals) outline.buffers[local.buffer].role = BufferRole::kTemporary;
  const Nest placed = std::move(nests.back());
  nests.pop_back();

  // Only a row is independent of the others, and every local has the axes that choose one.
  Exprs rows = nests.back().axes;
  std::erase_if(rows, [&](const Expr& row) {
    const auto is_row = [&](const Expr& axis) { return axis->name == row->name; };
    return !std::ranges::all_of(nests, [&](const Nest& nest) { return std::ranges::any_of(nest.axes, is_row); });
  });
  const std::int64_t parts = context.typical_count(nests.back().axes) / kWordsInItem;
  Blocks blocks;
  cut(rows, std::max<std::int64_t>(parts, context.target.threads), {}, context, blocks);
  PhaseOutline phase;
  for (const Nest& nest : nests) {
    const Blocked blocked = block(nest, blocks, rows);
    phase.items = blocked.items;
    phase.nests.append_range(tiled_conversion(blocked.nest, context));
  }
  outline.run.push_back(std::move(phase));
  return placed;
}

}  // namespace tilewright
