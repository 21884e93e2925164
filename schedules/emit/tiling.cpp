#include "schedules/emit/tiling.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "schedules/instructions/tile_products.h"
#include "support/arithmetic.h"
#include "target/instructions.h"
#include "target/tile_instructions.h"

namespace tilewright {
namespace {

// Costs, in units of one contiguous vector load.
constexpr double kEveryOtherCost = 4;
constexpr double kGatherCost = 24;
constexpr double kScatterCost = 40;
constexpr double kAcrossLanesCost = 8;
constexpr double kSharersInTile = 8;

double access_cost(const Expr& load, const Expr& axis, double strided_cost, const Context& context) {
  if (!depends_on(load, axis)) return 0;
  const std::int64_t stride = context.typical_stride(load->operands.back(), axis);
  return stride == 1 ? 1 : (stride == 2 ? std::min(kEveryOtherCost, strided_cost) : strided_cost);
}

// However many loads a factor has, a constant one is packed, and any other can be copied once for all who share it.
double factor_cost(const Nest& nest, const Expr& factor, const Expr& axis, const Context& context) {
  if (!depends_on(factor, axis)) return 0;
  Exprs sharing = nest.axes;
  std::erase_if(sharing, [&](const Expr& other) { return depends_on(factor, other); });
  const auto sharers = static_cast<double>(context.typical_count(sharing));
  // In a product with a vector, no other row of the register tile shares a gather either.
  const double gathered = sharing.empty() ? kGatherCost * kSharersInTile / 2 : kGatherCost / sharers;
  const double copied = context.is_constant(factor) ? 1 : 1 + gathered;
  double cost = 1;
  for (const Expr& load : collect(factor, Op::kLoad)) cost = std::max(cost, access_cost(load, axis, copied, context));
  return cost;
}

// Of one step of the reduction.
double step_cost(const Nest& nest, const Expr& reduction, const Expr& axis, const Context& context) {
  double cost = 1;
  if (is_contraction(reduction)) {
    for (const Expr& factor : reduction[0]->operands) cost += factor_cost(nest, factor, axis, context);
    // The register tile shares these loads, so they matter less than empty lanes do.
    return 1 + cost / kSharersInTile;
  }
  for (const Expr& load : collect(reduction, Op::kLoad)) cost += access_cost(load, axis, kGatherCost, context);
  return cost;
}

double cost_per_point(const Nest& nest, const Expr& axis, const Context& context) {
  const std::int64_t lanes = context.lanes_for(nest.value().type());
  const std::int64_t extent = context.typical_count({axis});
  const double filled = static_cast<double>(extent) / static_cast<double>(ceil_div(extent, lanes));
  const std::optional<Expr> reduction = nest.reduction();
  const Exprs reduced = nest.reduced_axes();
  const double steps =
      reduction ? static_cast<double>(context.typical_count(reduced)) * step_cost(nest, *reduction, axis, context) : 0;
  const double finish = 1 + arithmetic_cost(nest.value());
  if (std::ranges::contains(reduced, axis)) {
    // Every accumulator then needs a load of its own from each factor.
    return steps * (is_contraction(nest.value()) ? 2 : 1) / filled + kAcrossLanesCost + finish;
  }
  double rest = finish + access_cost(nest.destination(), axis, kScatterCost, context);
  const Expr outside =
      reduction ? replace(nest.value(), *reduction, Expr::integer(reduction->type(), 1)) : nest.value();
  for (const Expr& load : collect(outside, Op::kLoad)) rest += access_cost(load, axis, kGatherCost, context);
  return (steps + rest) / filled;
}

// Innermost first, then the innermost axis of the reduction.
Exprs numbered_axes(const Nest& nest) {
  Exprs axes(nest.axes.rbegin(), nest.axes.rend());
  if (const Exprs reduced = nest.reduced_axes(); !reduced.empty()) axes.push_back(reduced.back());
  return axes;
}

// A filter that slides along a signal sums its taps in order, as other runtimes do, so that its rounding follows
// theirs. Networks that take the logarithm of a filter's output depend on that.
bool is_tap_of_filter(const Nest& nest, const Expr& tap, const Context& context) {
  if (!is_contraction(nest.value()) || std::ranges::contains(nest.axes, tap)) return false;
  return std::ranges::any_of(collect(nest.reduction().value(), Op::kLoad), [&](const Expr& load) {
    return access_cost(load, tap, kGatherCost, context) == 1 && std::ranges::any_of(nest.axes, [&](const Expr& axis) {
             const double cost = access_cost(load, axis, kGatherCost, context);
             return cost > 0 && cost < kGatherCost && context.typical_count({axis}) >= context.lanes_for(load.type());
           });
  });
}

// Tiles the last axis by `count` rows or vectors. If it is too short, the axis before it takes the remaining factor.
void spread(std::int64_t count, const Exprs& axes, Tiling& tiling) {
  for (const Expr& axis : axes | std::views::reverse) {
    const std::int64_t unit = tiling.is_vector_axis(axis) ? tiling.lanes : 1;
    const std::int64_t room = extent_of(axis)
                                  .as_integer()
                                  .transform([&](std::int64_t extent) { return ceil_div(extent, unit); })
                                  .value_or(count);
    const std::int64_t taken = std::clamp<std::int64_t>(room, 1, count);
    tiling.points[axis->name] = taken * unit;
    count /= taken;
    if (count == 1) return;
  }
}

// The axis along which a strided operand is contiguous. A tile that spans both axes is read as a transposition.
std::optional<Expr> transposed_axis(const Nest& nest, const Expr& vector_axis, const Context& context) {
  for (const Expr& load : nest.loads()) {
    if (bytes_of(load.type()) != 4 || context.is_constant(load) ||
        access_cost(load, vector_axis, kGatherCost, context) < kGatherCost)
      continue;
    for (const Expr& axis : nest.axes) {
      if (access_cost(load, axis, kGatherCost, context) == 1 && extent_of(axis)->bounds.max >= 4) return axis;
    }
  }
  return std::nullopt;
}

// One accumulator would wait for itself at every step, so such a reduction takes vectors of several registers.
bool is_lone_long_row(const Nest& nest, const Expr& vector_axis, const Context& context) {
  constexpr std::int64_t kLong = 1024;
  return std::ranges::contains(nest.reduced_axes(), vector_axis) && !is_contraction(nest.value()) &&
         context.typical_count(nest.axes) == 1 && context.typical_count({vector_axis}) >= kLong;
}

// With next to no arithmetic to share, scalar loads at indices from memory are faster than a gather.
bool only_looks_up(const Nest& nest, const Expr& vector_axis) {
  constexpr int kLittleArithmetic = 9;
  if (nest.reduction() || arithmetic_cost(nest.value()) > kLittleArithmetic) return false;
  return std::ranges::any_of(collect(nest.value(), Op::kChecked),
                             [&](const Expr& index) { return depends_on(index, vector_axis); });
}

// A product is tiled before or after it is narrowed. In float16 its vectors have twice the lanes.
std::int64_t most_lanes(const Nest& nest, const Context& context) {
  const DType sum = nest.reduction().value_or(nest.value()).type();
  const bool is_in_halves = context.arithmetic().factors == DType::kFloat16 && nest.reduction() &&
                            (sum == DType::kFloat16 || is_matrix_product(nest, context));
  return context.lanes_for(sum) * (is_in_halves ? 2 : 1);
}

// Two tiles of each factor and their four products fill the tile registers, so the shape is no decision.
Tiling in_tile_registers(const Nest& nest, Tiling tiling, const Context& context) {
  const Roles roles = roles_of(nest, context);
  tiling.in_tile_registers = true;
  tiling.unroll = tiling.chunks = 1;
  tiling.lanes = kTileSide;
  tiling.vector_axis = roles.columns.back();
  for (const Expr& axis : roles.columns) tiling.vector_axes.insert(axis->name);
  spread(2, roles.columns, tiling);
  const std::int64_t rows = std::min(extent_of(roles.rows.back())->bounds.max, 2 * kTileSide);
  tiling.points[roles.rows.back()->name] = rows;
  if (rows <= kTileSide) spread(2, {roles.rows.begin(), roles.rows.end() - 1}, tiling);
  return tiling;
}

}  // namespace

Roles roles_of(const Nest& nest, const Context& context) {
  Roles roles{.reduced = nest.reduced_axes()};
  if (!is_contraction(nest.value())) {
    roles.rows = nest.axes;
    return roles;
  }
  const Expr term = nest.reduction().value()[0];
  const std::size_t weights = context.is_constant(term[0]) ? 0 : 1;
  for (const Expr& axis : nest.axes) {
    if (!depends_on(term[weights], axis)) {
      roles.rows.push_back(axis);
    } else {
      (depends_on(term[1 - weights], axis) ? roles.batch : roles.columns).push_back(axis);
    }
  }
  return roles;
}

Exprs in_order(Exprs axes, const Roles& roles, LoopOrder order) {
  if (order == LoopOrder::kAsInMemory) return axes;
  std::ranges::stable_partition(axes, [&](const Expr& axis) {
    return std::ranges::contains(roles.rows, axis) == (order == LoopOrder::kRowsOutermost);
  });
  return axes;
}

std::int64_t Tiling::points_along(const Expr& axis) const {
  const auto found = points.find(axis->name);
  return found == points.end() ? 1 : found->second;
}

Exprs vector_axis_candidates(const Nest& nest, const Context& context) {
  constexpr double kWorthTrying = 1.6;
  std::vector<std::pair<double, Expr>> priced;
  for (const Expr& axis : numbered_axes(nest)) {
    if (!is_tap_of_filter(nest, axis, context)) priced.emplace_back(cost_per_point(nest, axis, context), axis);
  }
  std::ranges::stable_sort(priced, {}, &std::pair<double, Expr>::first);
  Exprs candidates;
  for (const auto& [cost, axis] : priced) {
    if (cost <= kWorthTrying * priced.front().first) candidates.push_back(axis);
  }
  return candidates;
}

std::int64_t vector_axis_number(const Nest& nest, const Expr& axis) {
  const Exprs axes = numbered_axes(nest);
  return std::ranges::find(axes, axis) - axes.begin() + 1;
}

Expr vector_axis_of(const Nest& nest, const Schedule& schedule, const Context& context) {
  const Exprs axes = numbered_axes(nest);
  if (axes.size() <= 1) return axes.empty() ? Expr(0) : axes[0];
  const std::int64_t number = decision::kVectorAxis.of(schedule);
  return number >= 1 && number <= std::ssize(axes) ? axes[number - 1] : vector_axis_candidates(nest, context).front();
}

Tiling make_tiling(const Nest& nest, const Schedule& schedule, const Context& context) {
  Tiling tiling{.vector_axis = vector_axis_of(nest, schedule, context),
                .unroll = decision::kUnroll.of(schedule),
                .strip = decision::kStrip.of(schedule),
                .chunks = decision::kChunks.of(schedule),
                .prefetch = decision::kPrefetch.of(schedule) != 0,
                .prefetch_data = decision::kPrefetchData.of(schedule) != 0};
  if (suits_tile_registers(nest, context)) return in_tile_registers(nest, tiling, context);
  const Expr& vector_axis = tiling.vector_axis;
  if (vector_axis.op() != Op::kAxis) return tiling;
  const std::int64_t widest = most_lanes(nest, context);
  const std::int64_t wanted = decision::kLanes.of(schedule);
  const auto longest =
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(extent_of(vector_axis)->bounds.max, 0, widest) + 1);
  tiling.lanes = std::min({wanted == 0 ? widest : wanted, widest, static_cast<std::int64_t>(std::bit_ceil(longest))});
  if (wanted == 0 && is_lone_long_row(nest, vector_axis, context)) tiling.lanes *= 4;
  if (wanted == 0 && only_looks_up(nest, vector_axis)) {
    tiling.lanes = 1;
    spread(4, {vector_axis}, tiling);
    return tiling;
  }

  // A contraction's tile is an outer product: vectors along one factor's axes, rows along the other's.
  const Roles roles = roles_of(nest, context);
  Exprs along{vector_axis};
  Exprs across = roles.rows;
  if (is_contraction(nest.value())) {
    for (const Exprs* kind : {&roles.batch, &roles.rows, &roles.columns}) {
      const auto found = std::ranges::find(*kind, vector_axis);
      if (found != kind->end()) along.assign(kind->begin(), found + 1);
    }
    if (std::ranges::contains(roles.rows, vector_axis)) across = roles.columns;
  }
  if (std::ranges::contains(roles.reduced, vector_axis)) along = roles.columns;
  std::erase(across, vector_axis);
  for (const Expr& axis : along) tiling.vector_axes.insert(axis->name);
  spread(decision::kVectors.of(schedule), along, tiling);
  if (nest.reduction()) {
    spread(decision::kRows.of(schedule), across, tiling);
  } else if (const auto other = nest.writes.size() == 1 ? transposed_axis(nest, vector_axis, context) : std::nullopt) {
    // A whole cache line of each row, unless that makes the code long.
    tiling.points = {{vector_axis->name, tiling.lanes}};
    spread(arithmetic_cost(nest.value()) > 8 ? 4 : 16, {*other}, tiling);
  }
  return tiling;
}

// Each body costs compile time, so only an axis that is typically short has one for a single row.
std::vector<std::int64_t> tail_lengths(const Nest& nest, const Expr& axis, const Tiling& tiling,
                                       const Context& context) {
  const std::int64_t points = tiling.points_along(axis);
  const std::int64_t unit = tiling.is_vector_axis(axis) ? tiling.lanes : 1;
  const bool is_plain_product = is_contraction(nest.value()) && nest.reduction().value()[0].op() == Op::kMul;
  if (!is_plain_product || points < 4 * unit || !extent_of(axis)->contains(Op::kSize)) return {points};
  const std::int64_t half = ceil_div(points / unit, 2) * unit;
  return context.typical_count({axis}) < points && unit == 1 ? std::vector{unit, half, points}
                                                             : std::vector{half, points};
}

// Some fifty multiply-adds hide the loop's own instructions. Where a factor can be one lane of a register, four steps
// share each row's load. An axis that is little longer, as a window's is, needs no loop.
std::int64_t usual_unroll(std::int64_t accumulators, const Exprs& reduced, const Context& context) {
  const std::int64_t steps = accumulators <= 12 || InstructionSet(context.target).multiplies_by_lane ? 4 : 2;
  const std::int64_t innermost = reduced.empty() ? 1 : context.typical_count({reduced.back()});
  return innermost < 2 * steps ? std::max<std::int64_t>(innermost, 1) : steps;
}

}  // namespace tilewright
