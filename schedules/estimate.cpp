#include "schedules/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/register_tile.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// In vector multiply-adds.
constexpr double kLatency = 6;
constexpr double kStridedAccess = 24;
constexpr double kStore = 2;
constexpr double kItemOverhead = 40;
constexpr double kVectorFromMemory = 14;

double real(std::int64_t count) { return static_cast<double>(count); }

// One nest, in one work item.
struct NestFacts {
  double time = 0;
  double ideal_time = 0;  // With full vectors, and nothing but the reduction's arithmetic.
  double points = 1;
  double steps = 0;
  double accumulators = 1;
  double vector_loads = 0;  // In a step of a full tile.
  double scalar_loads = 0;
  double strided_accesses = 0;
  double guarded = 0;
  double bodies = 1;
  bool collides = false;
};

// The tiles of one shape: how many vectors or rows they have along each axis, and how often that occurs.
struct TileShape {
  std::vector<double> counts;
  double times = 1;
};

std::vector<TileShape> tile_shapes(const TiledNest& tiled, const Context& context) {
  std::vector<TileShape> shapes(1);
  for (const Expr& axis : tiled.nest.axes) {
    const std::int64_t extent = context.typical_count({axis});
    const std::int64_t points = tiled.tiling.points_along(axis);
    const std::int64_t unit = tiled.tiling.is_vector_axis(axis) ? tiled.tiling.lanes : 1;
    const std::int64_t tail = extent % points;
    const bool is_ragged = extent_of(axis)->contains(Op::kSize);
    std::vector<TileShape> longer;
    for (const TileShape& shape : shapes) {
      for (const auto& [length, times] :
           {std::pair{points, extent / points}, {is_ragged ? points : tail, tail == 0 ? 0 : 1}}) {
        if (times == 0) continue;
        longer.push_back({shape.counts, shape.times * real(times)});
        longer.back().counts.push_back(real(ceil_div(length, unit)));
      }
    }
    shapes = std::move(longer);
  }
  return shapes;
}

// Rows that lie a multiple of a page apart compete for one set of the first-level cache.
bool rows_collide(const Expr& load, const TiledNest& tiled, const Context& context) {
  constexpr std::int64_t kSetSpanBytes = 4096;
  constexpr std::int64_t kWays = 8;
  return std::ranges::any_of(tiled.nest.axes, [&](const Expr& axis) {
    if (tiled.tiling.is_vector_axis(axis) || !depends_on(load, axis)) return false;
    const std::int64_t stride = context.typical_stride(load[0], axis) * bytes_of(load.type());
    return tiled.tiling.points_along(axis) * std::gcd(stride, kSetSpanBytes) >= kWays * kSetSpanBytes;
  });
}

NestFacts facts_of(const TiledNest& tiled, const std::vector<Buffer>& buffers, const Context& context) {
  const auto& [nest, tiling] = tiled;
  const auto is_packed = [&](const Expr& load) { return buffers[load->id()].role == BufferRole::kPacked; };
  const auto is_strided = [&](const Expr& load) {
    return !is_packed(load) && depends_on(load, tiling.vector_axis) &&
           context.typical_stride(load[0], tiling.vector_axis) != 1;
  };
  const std::optional<Expr> reduction = nest.reduction();
  const Exprs reduced = nest.reduced_axes();
  const Exprs operands = reduction ? collect(*reduction, Op::kLoad) : Exprs{};
  NestFacts facts{.points = real(context.typical_count(nest.axes)),
                  .steps = reduction ? real(context.typical_count(reduced)) : 0};

  // Finishing one element.
  double finish = 0;
  for (const Write& write : nest.writes) finish += is_strided(write.destination) ? kStridedAccess : kStore;
  for (const Expr& load : nest.loads()) {
    if (!std::ranges::contains(operands, load)) finish += is_strided(load) ? kStridedAccess : 1;
    facts.strided_accesses += is_strided(load) ? 1 : 0;
  }
  finish += arithmetic_cost(nest.expressions()) / 2.0;

  double steps = facts.steps;
  if (!reduced.empty() && tiling.is_vector_axis(reduced.back())) {
    const std::int64_t extent = context.typical_count({reduced.back()});
    steps *= real(ceil_div(extent, tiling.lanes)) / real(extent);
    finish += kStridedAccess / 2;
  }
  const double arithmetic = !reduction ? 0 : is_contraction(*reduction) ? 1 : 1 + arithmetic_cost((*reduction)[0]);
  facts.guarded = reduction && (*reduction)->contains(Op::kSelect) ? 1 : 0;
  facts.collides = std::ranges::any_of(
      operands, [&](const Expr& load) { return !is_packed(load) && rows_collide(load, tiled, context); });
  const double share_of_vector = std::max(0.5, real(tiling.lanes) / real(context.lanes_for(nest.value().type())));

  const std::vector<TileShape> shapes = tile_shapes(tiled, context);
  for (const TileShape& shape : shapes | std::views::reverse) {
    facts.accumulators = std::ranges::fold_left(shape.counts, 1.0, std::multiplies{});
    facts.vector_loads = facts.scalar_loads = 0;
    for (const Expr& load : operands) {
      double count = is_strided(load) ? kStridedAccess : 1;
      for (const auto& [axis, along] : std::views::zip(nest.axes, shape.counts))
        count *= depends_on(load, axis) ? along : 1;
      (depends_on(load, tiling.vector_axis) ? facts.vector_loads : facts.scalar_loads) += count;
    }
    const double loads = facts.vector_loads + facts.scalar_loads;
    // Loads overlap the arithmetic, but never entirely.
    const double step = std::max({facts.accumulators * arithmetic, loads, kLatency}) + facts.vector_loads / 3 +
                        facts.scalar_loads / (facts.collides ? 1 : 4);
    facts.time +=
        shape.times * share_of_vector * (steps * step + facts.accumulators * finish * real(chunk_count(tiled)));
  }
  facts.bodies = real(std::ssize(shapes));
  facts.ideal_time = facts.points * std::max(facts.steps, 1.0) / real(context.lanes_for(nest.value().type()));
  return facts;
}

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

struct Facts {
  const Pass* pass = nullptr;
  const TiledNest* heaviest = nullptr;
  NestFacts of_heaviest;
  double items = 0;
  double work = 0;  // On all threads.
  double time = 0;
  double packed_bytes = 0;
  double scratch_bytes = 0;
};

Facts facts_of(const Outline& outline, const Context& context) {
  Facts facts;
  for (const Pass& pass : outline.run) {
    const std::int64_t items = context.typical_count(pass.items);
    double item_time = kItemOverhead;
    for (const TiledNest& tiled : pass.nests) {
      const NestFacts nest = facts_of(tiled, outline.buffers, context);
      item_time += nest.time;
      if (facts.heaviest != nullptr && nest.ideal_time <= facts.of_heaviest.ideal_time) continue;
      facts.pass = &pass;
      facts.heaviest = &tiled;
      facts.of_heaviest = nest;
      facts.items = real(items);
    }
    facts.work += item_time * real(items);
    facts.time += item_time * real(ceil_div(items, context.target.threads));
  }
  for (const Buffer& buffer : outline.buffers) {
    const double bytes = real(context.typical(buffer.elements) * bytes_of(buffer.type));
    if (buffer.role == BufferRole::kPacked) facts.packed_bytes += bytes;
    if (buffer.role == BufferRole::kScratch) facts.scratch_bytes += bytes;
  }
  // Weights come from memory, partly while the arithmetic goes on.
  const double fetching = facts.packed_bytes / context.target.vector_bytes * kVectorFromMemory / context.target.threads;
  facts.time = std::max(facts.time, fetching) + std::min(facts.time, fetching) / 4;
  return facts;
}

std::vector<std::pair<std::string, double>> named_features(const Outline& outline, const Context& context) {
  static const TiledNest kNothing{.nest = {.writes = {{load(DType::kFloat32, 0, {0}), 0.0F}}}};
  const Facts facts = facts_of(outline, context);
  const TiledNest& tiled = facts.heaviest == nullptr ? kNothing : *facts.heaviest;
  const auto& [nest, tiling] = tiled;
  const NestFacts& main = facts.of_heaviest;
  const Target& target = context.target;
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
  const Expr outer_item = facts.pass == nullptr || facts.pass->items.empty() ? Expr(0) : facts.pass->items.front();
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
      {"estimate.time_over_ideal", facts.time * target.threads / ideal},
      {"estimate.work_over_ideal", facts.work / ideal},
      {"estimate.main_efficiency", main.ideal_time / std::max(main.time, 1.0)},
      {"estimate.main_share", main.time * facts.items / std::max(facts.work, 1.0)},
      {"form.multiplications", main.ideal_time * facts.items / ideal},
      {"form.nests", facts.pass == nullptr ? 0 : facts.pass->nests.size()},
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
      {"item.count_per_thread", facts.items / target.threads},
      {"item.balance", facts.work / std::max(facts.time * target.threads, 1.0)},
      {"item.time", main.time},
      {"item.first_over_l2", share_of_l2(bytes(first, 0))},
      {"item.second_over_l2", share_of_l2(bytes(second, 0))},
      {"item.all_over_l2", share_of_l2(item_bytes)},
      {"item.bytes_per_operation", item_bytes / std::max(main.ideal_time, 1.0)},
      {"item.scratch_over_l1", share_of_l1(facts.scratch_bytes)},
      {"item.threads_share_second", !depends_on(second, outer_item)},
      {"weights.over_l2", share_of_l2(facts.packed_bytes)},
      {"weights.bytes_per_operation", facts.packed_bytes / ideal},
      {"weights.prefetched", tiling.prefetch && facts.packed_bytes > 0},
      {"data.prefetched", tiling.prefetch_data},
  };
}

}  // namespace

double estimated_time(const Outline& outline, const Context& context) { return facts_of(outline, context).time; }

std::vector<float> features_of(const Outline& outline, const Context& context) {
  std::vector<float> values;
  for (const auto& [name, value] : named_features(outline, context)) values.push_back(static_cast<float>(value));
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
