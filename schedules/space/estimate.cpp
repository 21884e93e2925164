#include "schedules/space/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/emit/register_tile.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// In vector multiply-adds.
constexpr double kLatency = 6;
constexpr double kStridedAccess = 24;
constexpr double kTransposedAccess = 5;
constexpr double kStore = 2;
constexpr double kItemOverhead = 40;
constexpr double kVectorFromMemory = 14;

double real(std::int64_t count) { return static_cast<double>(count); }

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
    const auto bodies = is_ragged ? tail_lengths(tiled.nest, axis, tiled.tiling, context) : std::vector{tail};
    const std::int64_t covered = *std::ranges::lower_bound(bodies, tail);
    std::vector<TileShape> longer;
    for (const TileShape& shape : shapes) {
      for (const auto& [length, times] : {std::pair{points, extent / points}, {covered, tail == 0 ? 0 : 1}}) {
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

// A select on the reduction's axes alone, as a concatenation leaves, only cuts its loops.
bool cuts_loops(const Expr& value, const Nest& nest) {
  return value.op() == Op::kSelect &&
         std::ranges::none_of(nest.axes, [&](const Expr& axis) { return depends_on(value[0], axis); });
}

// Roughly the share of a reduction's steps in which `value` makes this load.
double share_of_steps(const Expr& load, const Expr& value, const Nest& nest) {
  if (value == load) return 1;
  const auto share_in = [&](const Expr& part) { return share_of_steps(load, part, nest); };
  if (cuts_loops(value, nest)) return std::midpoint(share_in(value[1]), share_in(value[2]));
  double share = 0;
  for (const Expr& operand : value->operands) {
    if (operand->contains(Op::kLoad)) share = std::max(share, share_in(operand));
  }
  return share;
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
  const bool transposes = !reduction && nest.writes.size() == 1 && tiling.points.size() > 1;
  for (const Expr& load : nest.loads()) {
    if (!std::ranges::contains(operands, load))
      finish += !is_strided(load) ? 1 : transposes ? kTransposedAccess : kStridedAccess;
    facts.strided_accesses += is_strided(load) ? 1 : 0;
  }
  finish += arithmetic_cost(nest.expressions()) / 2.0;

  double steps = facts.steps * tiling.share_of_steps;
  if (!reduced.empty() && tiling.is_vector_axis(reduced.back())) {
    const std::int64_t extent = context.typical_count({reduced.back()});
    steps *= real(ceil_div(extent, tiling.lanes)) / real(extent);
    finish += kStridedAccess / 2;
  }
  const double multiplications = tiling.regrouping ? tiling.regrouping->multiplications_per_step : 1;
  const double arithmetic = !reduction                   ? 0
                            : is_contraction(*reduction) ? multiplications
                                                         : 1 + arithmetic_cost((*reduction)[0]);
  facts.guarded = reduction && !std::ranges::all_of(collect(*reduction, Op::kSelect),
                                                    [&](const Expr& choice) { return cuts_loops(choice, nest); });
  facts.collides = std::ranges::any_of(
      operands, [&](const Expr& load) { return !is_packed(load) && rows_collide(load, tiled, context); });
  const double share_of_vector = std::max(0.5, real(tiling.lanes) / real(context.lanes_for(nest.value().type())));

  const bool takes_pairs_of_rows = reduction && (*reduction)[0].op() == Op::kDot &&
                                   instruction_for(dot_of(*(*reduction)[0]), context.target).dot.is_matrix();

  const std::vector<TileShape> shapes = tile_shapes(tiled, context);
  for (const TileShape& shape : shapes | std::views::reverse) {
    facts.accumulators = std::ranges::fold_left(shape.counts, 1.0, std::multiplies{});
    facts.vector_loads = facts.scalar_loads = 0;
    for (const Expr& load : operands) {
      double count = share_of_steps(load, *reduction, nest) * (is_strided(load) ? kStridedAccess : 1);
      for (const auto& [axis, along] : std::views::zip(nest.axes, shape.counts))
        count *= depends_on(load, axis) ? along : 1;
      (depends_on(load, tiling.vector_axis) ? facts.vector_loads : facts.scalar_loads) += count;
    }
    const double loads = facts.vector_loads + facts.scalar_loads;
    // A matrix instruction wants two rows in a register, and joining them takes a turn in a vector pipe.
    const double joins = takes_pairs_of_rows ? facts.scalar_loads / 2 : 0;
    // Loads and the loop overlap the arithmetic, but never entirely.
    const double step = std::max({facts.accumulators * arithmetic + joins, loads, kLatency}) + 1 +
                        facts.vector_loads / 3 + facts.scalar_loads / (facts.collides ? 1 : 4);
    facts.time +=
        shape.times * share_of_vector * (steps * step + facts.accumulators * finish * real(chunk_count(tiled)));
  }
  facts.bodies = real(std::ssize(shapes));
  facts.ideal_time =
      facts.points * std::max(facts.steps * multiplications, 1.0) / real(context.lanes_for(nest.value().type()));
  return facts;
}

// Two things that partly go on at once.
double overlapped(double a, double b) { return std::max(a, b) + std::min(a, b) / 4; }

}  // namespace

Prospects prospects_of(const Outline& outline, const Context& context) {
  constexpr double kVectorFromCache = 2;
  constexpr double kVectorFromLastCache = 6;
  const Estimate facts = estimate(outline, context);
  const auto threads = static_cast<double>(context.target.threads);
  double arithmetic = 0;
  for (const PlacedNest& nest : facts.nests) {
    const double for_each =
        nest.steps > 0 ? nest.tiled->tiling.share_of_steps : arithmetic_cost(nest.tiled->nest.expressions()) / 2.0;
    arithmetic += nest.ideal_time * for_each * nest.items;
  }
  const double bytes = context.workload.bytes() / threads;
  const double moving = bytes / context.target.vector_bytes *
                        (bytes > real(context.target.l2_bytes) ? kVectorFromLastCache : kVectorFromCache);
  const double fetching = facts.packed_bytes / context.target.vector_bytes * kVectorFromMemory / threads;
  const double least = std::max({arithmetic / threads, moving, fetching});
  return {least, std::max(overlapped(facts.time, moving), least)};
}

Estimate estimate(const Outline& outline, const Context& context) {
  Estimate facts;
  for (const PhaseOutline& phase : outline.run) {
    const std::int64_t items = context.typical_count(phase.items);
    double item_time = kItemOverhead;
    const double steps = phase.step ? real(context.typical_count({*phase.step})) : 1;
    for (const TiledNest& tiled : phase.nests) {
      NestFacts nest = facts_of(tiled, outline.buffers, context);
      nest.time *= steps;
      nest.ideal_time *= steps;
      item_time += nest.time;
      facts.nests.push_back({nest, &tiled, &phase, real(items)});
    }
    facts.work += item_time * real(items);
    facts.time += item_time * real(ceil_div(items, context.target.threads));
  }
  std::ranges::stable_sort(facts.nests, std::greater{},
                           [](const PlacedNest& nest) { return nest.ideal_time * nest.items; });
  for (const Buffer& buffer : outline.buffers) {
    const double bytes = real(context.typical(buffer.elements) * bytes_of(buffer.type));
    if (buffer.role == BufferRole::kPacked) facts.packed_bytes += bytes;
    if (buffer.role == BufferRole::kTemporary) facts.temporary_bytes += bytes;
    if (buffer.role == BufferRole::kScratch) facts.scratch_bytes += bytes;
  }
  // Weights come from memory, partly while the arithmetic goes on.
  const double fetching = facts.packed_bytes / context.target.vector_bytes * kVectorFromMemory / context.target.threads;
  facts.time = overlapped(facts.time, fetching);
  return facts;
}

}  // namespace tilewright
