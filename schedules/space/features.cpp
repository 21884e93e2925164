#include "schedules/space/features.h"

#include <algorithm>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/emit/register_tile.h"
#include "schedules/space/estimate.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

double real(std::int64_t count) { return static_cast<double>(count); }

// The bytes that an access touches while the nest's loops from `level` inwards run.
double footprint(const Expr& access, const TiledNest& tiled, std::size_t level, const Context& context) {
  std::vector<std::pair<std::int64_t, std::int64_t>> walks;
  Exprs axes = tiled.nest.axes;
  axes.append_range(tiled.nest.reduced_axes());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t extent = context.typical_count({axes[i]});
    if (!depends_on(access, axes[i])) continue;
    walks.emplace_back(context.typical_stride(access[0], axes[i]),
                       i < level ? std::min(extent, tiled.tiling.points_along(axes[i])) : extent);
  }
  std::ranges::sort(walks);
  double elements = 1;
  double reach = 1;
  for (const auto& [stride, count] : walks) {
    // Windows overlap, so an axis adds no more than it reaches.
    reach += real(stride) * real(count - 1);
    elements = std::min(elements * real(count), reach);
  }
  return elements * real(bytes_of(access.type()));
}

std::vector<std::pair<std::string, double>> named_features(const Outline& outline, const Context& context) {
  static const TiledNest kNothing{.nest = {.writes = {{load(DType::kFloat32, 0, {0}), 0.0F}}}};
  static const PhaseOutline kNoPhase;
  const Estimate facts = estimate(outline, context);
  const auto ranked = [&](std::size_t rank) {
    return rank < facts.nests.size() ? facts.nests[rank] : PlacedNest{{}, &kNothing, &kNoPhase};
  };
  const PlacedNest main = ranked(0);
  const PlacedNest next = ranked(1);
  const TiledNest& tiled = *main.tiled;
  const auto& [nest, tiling] = tiled;
  const CpuTarget& target = context.target;
  const double ideal = std::max(context.workload.operations() / 2 / real(context.lanes_for(DType::kFloat32)), 1.0);

  const Exprs loads = collect(nest.reduction().value_or(nest.value()), Op::kLoad);
  const Expr& first = loads.empty() ? nest.destination() : loads.front();
  const Expr& second = loads.empty() ? nest.destination() : loads.back();
  const auto bytes = [&](const Expr& access, std::size_t level) { return footprint(access, tiled, level, context); };
  const auto share_of_l1 = [&](double size) { return size / real(target.l1_bytes); };
  const auto share_of_l2 = [&](double size) { return size / real(target.l2_bytes); };
  const std::size_t depth = nest.axes.size();
  const std::size_t innermost = depth == 0 ? 0 : depth - 1;
  const Expr inner_axis = depth == 0 ? Expr(0) : nest.axes.back();
  const Expr outer_item = main.phase->items.empty() ? Expr(0) : main.phase->items.front();
  const double chunks = real(chunk_count(tiled));
  const double inner_tiles =
      depth == 0 ? 1 : real(ceil_div(context.typical_count({inner_axis}), tiling.points_along(inner_axis)));
  const double strip = tiling.strip == 0 ? inner_tiles : std::min(inner_tiles, real(tiling.strip));
  const double item_bytes = bytes(first, 0) + bytes(second, 0) + bytes(nest.destination(), 0);

  return {
      {"task.operations", context.workload.operations()},
      {"task.operations_per_byte", context.workload.operations() / std::max(context.workload.bytes(), 1.0)},
      {"task.contracts", is_contraction(nest.value())},
      {"task.epilogue_cost", arithmetic_cost(nest.value())},
      {"task.bytes_over_l2", share_of_l2(context.workload.bytes())},
      {"task.multiplies_words", nest.reduction() && nest.reduction().value()[0].op() == Op::kDot},
      {"target.threads", target.threads},
      {"estimate.time_over_ideal", facts.time * target.threads / ideal},
      {"estimate.work_over_ideal", facts.work / ideal},
      {"estimate.main_efficiency", main.ideal_time / std::max(main.time, 1.0)},
      {"estimate.main_share", main.time * main.items / std::max(facts.work, 1.0)},
      {"form.multiplications", main.ideal_time * main.items / ideal},
      {"form.nests", facts.nests.size()},
      {"form.passes", outline.run.size()},
      {"form.temporaries_over_l2", share_of_l2(facts.temporary_bytes)},
      {"next.share", next.time * next.items / std::max(facts.work, 1.0)},
      {"next.efficiency", next.ideal_time / std::max(next.time, 1.0)},
      {"next.accumulators", next.accumulators / target.vector_registers},
      {"next.loads_per_accumulator", (next.vector_loads + next.scalar_loads) / next.accumulators},
      {"next.strided_accesses", next.strided_accesses},
      {"next.unroll", std::min(real(next.tiled->tiling.unroll), next.steps)},
      {"next.bodies", next.bodies},
      {"tile.registers", (main.accumulators + main.vector_loads) / target.vector_registers},
      {"tile.vectors", real(tiling.points_along(tiling.vector_axis)) / real(tiling.lanes)},
      {"tile.reduces_along_lanes", std::ranges::contains(nest.reduced_axes(), tiling.vector_axis)},
      {"tile.stores_contiguously", context.typical_stride(nest.destination()[0], tiling.vector_axis) == 1},
      {"tile.instructions", main.accumulators * std::min(real(tiling.unroll), main.steps)},
      {"tile.lanes", real(tiling.lanes) / real(context.lanes_for(DType::kFloat32))},
      {"tile.accumulators", main.accumulators / target.vector_registers},
      {"tile.vector_loads", main.vector_loads},
      {"tile.scalar_loads", main.scalar_loads},
      {"tile.loads_per_accumulator", (main.vector_loads + main.scalar_loads) / main.accumulators},
      {"tile.strided_accesses", main.strided_accesses},
      {"tile.guarded", main.guarded},
      {"tile.rows_collide", main.collides},
      {"tile.bodies", main.bodies},
      {"tile.steps", main.steps / chunks},
      {"tile.unroll", std::min(real(tiling.unroll), main.steps)},
      {"tile.first_over_l1", share_of_l1(bytes(first, depth) / chunks)},
      {"tile.second_over_l1", share_of_l1(bytes(second, depth) / chunks)},
      {"strip.tiles", strip},
      {"strip.chunks", chunks},
      {"strip.keeps_first", !depends_on(first, inner_axis)},
      {"strip.keeps_second", !depends_on(second, inner_axis)},
      {"strip.first_over_l1", share_of_l1(bytes(first, innermost) * strip / inner_tiles)},
      {"strip.second_over_l1", share_of_l1(bytes(second, innermost) * strip / inner_tiles)},
      {"strip.output_over_l1", share_of_l1(bytes(nest.destination(), innermost) * strip / inner_tiles)},
      {"item.count_per_thread", main.items / target.threads},
      {"item.balance", facts.work / std::max(facts.time * target.threads, 1.0)},
      {"item.time", main.time},
      {"item.first_over_l2", share_of_l2(bytes(first, 0))},
      {"item.second_over_l2", share_of_l2(bytes(second, 0))},
      {"item.all_over_l2", share_of_l2(item_bytes)},
      {"item.bytes_per_operation", item_bytes / std::max(main.ideal_time, 1.0)},
      {"item.scratch_over_l1", share_of_l1(facts.scratch_bytes)},
      {"item.output_over_l2", share_of_l2(bytes(nest.destination(), 0))},
      {"item.threads_share_first", !depends_on(first, outer_item)},
      {"item.threads_share_second", !depends_on(second, outer_item)},
      {"weights.over_l2", share_of_l2(facts.packed_bytes)},
      {"weights.bytes_per_operation", facts.packed_bytes / ideal},
      {"weights.prefetched", tiling.prefetch && facts.packed_bytes > 0},
      {"data.prefetched", tiling.prefetch_data},
  };
}

}  // namespace

std::vector<float> features_of(const Outline& outline, const Context& context) {
  std::vector<float> values;
  for (const auto& [name, value] : named_features(outline, context)) values.push_back(static_cast<float>(value));
  return values;
}

std::vector<float> features_of(const std::map<std::string, double>& own, const Context& context) {
  std::vector<float> values;
  for (const auto& [name, value] : named_features(Outline{}, context))
    values.push_back(static_cast<float>(own.contains(name) ? own.at(name) : value));
  return values;
}

std::span<const std::string> names_of_features() {
  static const std::vector<std::string> kNames = [] {
    const auto task = std::make_shared<const Task>(Task{.stages = {{{}, 0.0F}}});
    return named_features({}, Context({.task = task}, {})) | std::views::keys | std::ranges::to<std::vector>();
  }();
  return kNames;
}

}  // namespace tilewright
