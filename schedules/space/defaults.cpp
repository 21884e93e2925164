#include "schedules/space/defaults.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "ir/analysis.h"
#include "schedules/emit/operands.h"
#include "schedules/emit/tiling.h"
#include "schedules/forms/forms.h"
#include "schedules/forms/winograd_patch.h"
#include "schedules/space/estimate.h"
#include "schedules/space/knobs.h"
#include "support/arithmetic.h"
#include "target/instructions.h"

namespace tilewright {
namespace {

// Below this many operations, waking another thread costs more than it saves.
constexpr double kWorthSharing = 60'000;
// Enough for a thread that falls behind to be helped by the others.
constexpr std::int64_t kItemsPerThread = 4;
constexpr std::int64_t kFloatBytes = 4;

bool is_tiny(const Context& context) {
  return context.workload.operations() + context.workload.bytes() < kWorthSharing;
}

std::int64_t least_items(const Context& context) {
  return is_tiny(context) || context.target.threads == 1 ? 1 : context.target.threads * kItemsPerThread;
}

// At the end of a kernel a thread waits for half an item on average. So where items cost nothing, there are many.
std::int64_t fine_items(const Context& context) {
  constexpr double kOperationsInItem = 750'000;
  constexpr std::int64_t kMostPerThread = 32;
  const std::int64_t least = least_items(context);
  const auto affordable = static_cast<std::int64_t>(context.workload.operations() / kOperationsInItem);
  return least == 1 ? 1 : std::clamp(affordable, least, kMostPerThread * context.target.threads);
}

std::int64_t shared_evenly(std::int64_t parts, const Context& context) {
  return parts <= 1 ? 1 : std::min(round_up(parts, context.target.threads), kMostParts);
}

std::int64_t bytes_of_operand(const Operand& operand, const Context& context) {
  return context.typical_count(axes_in(operand.unwindowed)) * bytes_of(operand.value.type());
}

// Where items divide an axis that lies innermost, as the channels of an instance normalisation do, each needs enough
// of it to fill its vectors.
std::int64_t most_parts_of_whole_vectors(const Anatomy& anatomy, const Context& context) {
  const Nest& root = anatomy.roots[0];
  const Exprs divided = axes_shared_with_locals(root.axes, root, anatomy);
  if (divided.empty()) return kMostParts;
  const std::int64_t lanes = context.lanes_for(root.value().type());
  const std::int64_t stride = std::min(context.typical_stride(root.destination()[0], divided.back()), 2 * lanes);
  const std::int64_t vectors = ceil_div(context.typical_count(divided) * stride, lanes);
  return std::max<std::int64_t>(vectors >= 2 * context.target.threads ? vectors / 2 : vectors, 1);
}

Schedule plain_schedule(const Anatomy& anatomy, const Context& context) {
  const Nest& root = anatomy.roots[0];
  const bool reduces = root.reduction() || !anatomy.locals.empty();
  const bool pools = !anatomy.operands.empty();
  // What an item keeps in scratch memory should stay in the first-level cache.
  std::int64_t kept = 0;
  for (const Local& local : anatomy.locals) kept += context.typical_count(axes_in(local.value)) * kFloatBytes / 2;
  const std::int64_t parts = shared_evenly(std::max(least_items(context), kept / context.target.l1_bytes), context);
  Schedule schedule;
  schedule.decisions = {
      {decision::kVectors, arithmetic_cost(root.value()) > 16 ? 1 : 2},
      {decision::kRows, reduces ? 4 : 1},
      {decision::kRowParts, std::min(parts, most_parts_of_whole_vectors(anatomy, context))},
  };
  if (pools)
    schedule.decisions[decision::kUnroll] =
        std::min<std::int64_t>(context.typical_count({root.reduced_axes().back()}), 5);
  return schedule;
}

// Threads share the smaller factor and divide the larger. An item's rows should stay in the second-level cache while
// the panels of weights stream past them.
Schedule direct_schedule(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context) {
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  Schedule schedule;
  auto& decisions = schedule.decisions;
  const Expr vector_axis = vector_axis_of(root, schedule, context);
  decisions = {{decision::kRows, rows},
               {decision::kVectors, vectors},
               {decision::kUnroll, usual_unroll(rows * vectors, roles.reduced, context)},
               {decision::kCopyFirst, needs_copy(anatomy.operands[0], root, vector_axis, context)},
               {decision::kCopySecond, needs_copy(anatomy.operands[1], root, vector_axis, context)}};

  const std::size_t weights = context.is_constant(anatomy.operands[0].value) ? 0 : 1;
  const std::int64_t weight_bytes = bytes_of_operand(anatomy.operands[weights], context);
  const std::int64_t row_bytes = bytes_of_operand(anatomy.operands[1 - weights], context);
  const bool copies = decisions[decision::kCopyFirst] + decisions[decision::kCopySecond] > 0;
  const std::int64_t items = least_items(context);
  const std::int64_t l2 = context.target.l2_bytes;

  const std::int64_t batches =
      std::min(context.typical_count(roles.batch), std::max(items, (row_bytes + weight_bytes) / (l2 / 8)));
  decisions[decision::kBatchParts] = std::min(batches, kMostParts);
  const std::int64_t wanted = ceil_div(copies ? items : fine_items(context), batches);
  if (weight_bytes / batches <= l2 / 4 && row_bytes >= weight_bytes) {
    decisions[decision::kRowParts] = shared_evenly(std::max(wanted, row_bytes / batches / (l2 / 8)), context);
    decisions[decision::kTileOrder] = std::to_underlying(LoopOrder::kRowsOutermost);
    return schedule;
  }
  // Each further part of the rows reads all the weights again, which only a tall part can afford.
  constexpr std::int64_t kTallPart = 96;
  const auto parts_of = [&](std::int64_t bytes) { return ceil_div(row_bytes / batches, bytes); };
  const std::int64_t tall_parts = context.typical_count(roles.rows) / kTallPart;
  const std::int64_t row_parts =
      weight_bytes > 2 * row_bytes ? parts_of(2 * l2) : std::clamp(tall_parts, parts_of(l2 / 2), parts_of(l2 / 4));
  const std::int64_t panel_bytes = context.typical_count(roles.reduced) * vectors * context.target.vector_bytes;
  if (context.typical_count(roles.rows) > rows)
    decisions[decision::kChunks] = std::clamp<std::int64_t>(panel_bytes / (l2 / 8) / 2 * 2, 1, 16);
  decisions[decision::kRowParts] = shared_evenly(row_parts, context);
  decisions[decision::kColumnParts] = shared_evenly(
      ceil_div(copies ? std::min<std::int64_t>(wanted, context.target.threads) : wanted, row_parts), context);
  decisions[decision::kTileOrder] = std::to_underlying(LoopOrder::kRowsInnermost);
  decisions[decision::kItemOrder] = std::to_underlying(LoopOrder::kRowsOutermost);
  decisions[decision::kPrefetch] = 1;
  return schedule;
}

// As for the direct form. Items that would balance the same inputs leave that to a pass before them. Where there are
// enough rows, each thread multiplies those that it has balanced.
Schedule paired_schedule(std::int64_t vectors, const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kRowsForThread = 48;
  const std::int64_t rows = (context.target.vector_registers - 4) / vectors - 2;
  Schedule schedule = direct_schedule(rows, vectors, anatomy, context);
  schedule.form = form::kPaired;
  auto& decisions = schedule.decisions;
  for (const char* name : {decision::kCopyFirst, decision::kCopySecond, decision::kBatchParts}) decisions.erase(name);
  decisions[decision::kUnroll] = 2 * kStepsWithPair;
  if (schedule.get(decision::kColumnParts, 1) == 1) return schedule;
  decisions[decision::kUnfused] = 1;
  const std::int64_t threads = context.target.threads;
  if (context.typical_count(roles_of(anatomy.roots[0], context).rows) >= kRowsForThread * threads)
    decisions[decision::kRowParts] = round_up(schedule.get(decision::kRowParts, 1), threads);
  return schedule;
}

// A depthwise window uses each input only a few times, so guarding its loads costs less than a padded copy does.
Schedule depthwise_schedule(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kMostUnrolledTaps = 9;
  const Nest& root = anatomy.roots[0];
  const Exprs taps = root.reduced_axes();
  const std::int64_t window = context.typical_count(taps);
  // A row of a large window holds its weights and its inputs in registers.
  if (window > 25 && rows > 1) vectors = 1;
  Schedule schedule;
  schedule.decisions = {
      {decision::kRows, rows},
      {decision::kVectors, vectors},
      {decision::kUnroll,
       std::min(window <= kMostUnrolledTaps ? window : context.typical_count({taps.back()}), kMostUnrolledTaps)},
      {decision::kCopyFirst, is_strided(anatomy.operands[0], vector_axis_of(root, {}, context), context)},
      {decision::kRowParts, least_items(context)},
  };
  return schedule;
}

// An item's transformed inputs and products should both fit the second-level cache.
Schedule winograd_schedule(std::int64_t rows, std::int64_t vectors, std::int64_t side, const Anatomy& anatomy,
                           const Context& context) {
  const Roles roles = roles_of(anatomy.roots[0], context);
  std::int64_t patches = context.typical_count(roles.rows);
  std::int64_t channels = context.typical_count(roles.reduced);
  const WinogradPatch patch = WinogradPatch::fitting(side, anatomy).value();
  for (const auto& [window, line] : std::views::zip(anatomy.operands[0].windows, patch.lines())) {
    const std::int64_t extent = context.typical_count({window.position});
    patches = patches / extent * ceil_div(extent, line.outputs());
    channels /= line.taps();
  }
  const std::int64_t columns = context.typical_count(roles.columns);
  const std::int64_t patch_bytes = patch.frequencies() * (channels + columns) * kFloatBytes;
  const std::int64_t threads = std::min<std::int64_t>(least_items(context), context.target.threads);
  // With few patches the weights outweigh them, and it is the weights that the threads divide.
  const bool divides_weights = patches * 2 < columns;
  // Transformed inputs that are shared cross from core to core, which takes many columns to repay.
  constexpr std::int64_t kManyVectors = 32;
  const bool is_unfused = divides_weights && threads > 1 && has_fixed_extents(roles.rows) &&
                          columns >= kManyVectors * context.lanes_for(DType::kFloat32);
  const std::int64_t column_parts = is_unfused ? shared_evenly(fine_items(context), context) : threads;
  const std::int64_t row_parts =
      ceil_div(patches * patch_bytes, divides_weights ? 8 * context.target.l2_bytes : context.target.l2_bytes / 2);
  return {form::kWinograd,
          {{decision::kWinogradTile, side},
           {decision::kRows, rows},
           {decision::kVectors, vectors},
           {decision::kUnroll, usual_unroll(rows * vectors, {axis("channel", channels)}, context)},
           {decision::kRowParts,
            divides_weights ? std::min(row_parts, kMostParts) : shared_evenly(std::max(row_parts, threads), context)},
           {decision::kColumnParts, divides_weights ? column_parts : 1},
           {decision::kUnfused, is_unfused},
           {decision::kTileOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
           {decision::kItemOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
           {decision::kPrefetch, 1}}};
}

// A quarter of the registers is left for operands: LLVM tends to spill a tile that would just fit. A step needs `spare`
// registers besides its vectors.
std::int64_t tallest_tile(std::int64_t vectors, const Context& context, std::int64_t spare = 1) {
  constexpr std::int64_t kTallest = 14;
  const std::int64_t registers = context.target.vector_registers;
  // Each row then keeps its own operand in a register, and 8-bit sums have one more row.
  if (InstructionSet(context.target).multiplies_by_lane)
    return std::clamp<std::int64_t>((registers - 2 * vectors - 1) / (vectors + 1), 1, kTallest);
  return std::clamp<std::int64_t>(std::min(registers * 3 / 4, registers - vectors - spare) / vectors, 1, kTallest);
}

// A step needs one for its broadcast. Without a fused instruction, each product also waits in one until it is added.
std::int64_t spare_registers(const Anatomy& anatomy, const Context& context) {
  const Nest& product = anatomy.producer ? anatomy.producer->nest : anatomy.roots[0];
  const InstructionSet instructions(context.target);
  const bool is_in_words = product.reduction().value().type() == DType::kInt32;
  return is_in_words && instructions.dots_shorts && !instructions.dots_bytes ? 2 : 1;
}

// For each width, the taller tiles, which differ mostly in their tails. One row suits a product with a vector.
std::vector<std::pair<std::int64_t, std::int64_t>> register_tiles(const Anatomy& anatomy, const Context& context) {
  const std::int64_t spare = spare_registers(anatomy, context);
  std::vector<std::pair<std::int64_t, std::int64_t>> tiles{{1, 8}};
  for (const std::int64_t vectors : {4, 3, 2, 1}) {
    const std::int64_t tallest = tallest_tile(vectors, context, spare);
    for (std::int64_t rows = tallest; 2 * rows > tallest; --rows) tiles.emplace_back(rows, vectors);
  }
  return tiles;
}

std::int64_t bytes_of_local(const Local& local, const Context& context) {
  Exprs axes = local.axes;
  std::erase(axes, Expr(0));
  return context.typical_count(axes) * bytes_of(local.value.type());
}

// A work item takes one panel of the producer's channels, and as many rows as stay in the second-level cache.
Schedule window_after_product(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context) {
  const Roles roles = roles_of(anatomy.roots[0], context);
  const std::int64_t width = vectors % 2 == 0 && context.target.vector_registers > 16 ? 2 : 1;
  Schedule schedule =
      anatomy.contracts ? depthwise_schedule(7, width, anatomy, context) : plain_schedule(anatomy, context);
  const std::int64_t panels =
      ceil_div(context.typical_count(roles.batch), vectors * context.lanes_for(DType::kFloat32));
  const std::int64_t threads = std::min<std::int64_t>(least_items(context), context.target.threads);
  const std::int64_t bands = ceil_div(bytes_of_local(anatomy.locals[0], context) / panels, context.target.l2_bytes);
  const bool divides_image = bands > 1 || (panels < kItemsPerThread * threads && panels % threads != 0);
  auto& decisions = schedule.decisions;
  decisions.erase(decision::kCopyFirst);
  decisions[decision::kBatchParts] = std::min(panels, kMostParts);
  decisions[decision::kRowParts] = divides_image ? shared_evenly(std::max(bands, threads), context) : 1;
  decisions[decision::kProducerRows] = rows;
  decisions[decision::kProducerVectors] = vectors;
  decisions[decision::kProducerOrder] = std::to_underlying(LoopOrder::kRowsInnermost);
  decisions[decision::kPrefetch] = divides_image ? 0 : 1;
  return schedule;
}

// Each part of the rows copies the producer's second factor again, so there are no more than the cache asks for.
Schedule product_after_product(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy,
                               const Context& context) {
  constexpr std::int64_t kFewestRows = 48;
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  const std::int64_t batches = context.typical_count(roles.batch);
  std::int64_t kept = 0;
  for (const Local& local : anatomy.locals) kept += bytes_of_local(local, context) / batches;
  const std::int64_t threads = std::min<std::int64_t>(least_items(context), context.target.threads);
  const std::int64_t to_fit =
      std::min(ceil_div(kept, context.target.l2_bytes / 2), ceil_div(context.typical_count(roles.rows), kFewestRows));
  const std::int64_t to_share = batches % threads == 0 || batches > kItemsPerThread * threads ? 1 : threads;
  const Expr vector_axis = vector_axis_of(root, {}, context);
  const std::int64_t width =
      std::min<std::int64_t>(ceil_div(context.typical_count(roles.columns), context.lanes_for(DType::kFloat32)),
                             context.target.vector_registers / 8);
  const bool is_reused = context.typical_count(roles.rows) > tallest_tile(width, context);
  const std::int64_t height = std::min<std::int64_t>(tallest_tile(width, context), 8);
  return {
      .decisions = {{decision::kRows, height},
                    {decision::kVectors, width},
                    {decision::kUnroll, usual_unroll(height * width, roles.reduced, context)},
                    {decision::kCopySecond, is_reused || needs_copy(anatomy.operands[1], root, vector_axis, context)},
                    {decision::kBatchParts, std::min(batches, kMostParts)},
                    {decision::kRowParts, std::min(round_up(to_fit, to_share), kMostParts)},
                    {decision::kItemOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
                    {decision::kTileOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
                    {decision::kProducerRows, rows},
                    {decision::kProducerVectors, vectors},
                    {decision::kProducerOrder, std::to_underlying(LoopOrder::kRowsInnermost)}}};
}

}  // namespace

bool breaks_firm_rule(const Schedule& rival, const Schedule& sensible, const Context& context) {
  const auto changes = [&](const char* name) { return rival.get(name) != sensible.get(name); };
  return std::ranges::any_of(std::array{decision::kCopyFirst, decision::kCopySecond}, changes) ||
         (is_tiny(context) &&
          std::ranges::any_of(std::array{decision::kBatchParts, decision::kRowParts, decision::kColumnParts}, changes));
}

std::vector<Schedule> sensible_schedules(const Anatomy& anatomy, const Context& context) {
  if (anatomy.roots.empty()) return {Schedule{}};
  if (!anatomy.contracts && !anatomy.producer) return {plain_schedule(anatomy, context)};

  std::vector<std::pair<double, Schedule>> priced;
  const Buffer& output = anatomy.buffers[anatomy.roots[0].destination()->id()];
  const bool outgrows_cache =
      context.typical(output.elements) * bytes_of(output.type) > 2 * context.target.threads * context.target.l2_bytes;
  const auto consider = [&](Schedule schedule) {
    if (outgrows_cache && !anatomy.producer) schedule.decisions[decision::kPrefetchData] = 1;
    priced.emplace_back(estimate(outline_of(anatomy, schedule, context), context).time, schedule);
  };

  if (anatomy.producer) {
    const auto fused = anatomy.locals.size() == 1 ? window_after_product : product_after_product;
    for (const auto& [rows, vectors] : register_tiles(anatomy, context)) {
      if (rows > 1) consider(fused(rows, vectors, anatomy, context));
    }
  } else if (!anatomy.operands[0].windows.empty() && roles_of(anatomy.roots[0], context).columns.empty()) {
    // A signal has no rows, so its tile is all vectors.
    if (anatomy.roots[0].axes.size() == 1) consider(depthwise_schedule(1, 4, anatomy, context));
    for (const std::int64_t rows : {7, 8, 5, 4}) {
      consider(depthwise_schedule(rows, 2 * rows <= context.target.vector_registers / 2 ? 2 : 1, anatomy, context));
    }
  } else {
    for (const auto& [rows, vectors] : register_tiles(anatomy, context))
      consider(direct_schedule(rows, vectors, anatomy, context));
  }
  if (may_save_multiplications(anatomy, context) && suits_winograd(anatomy, context)) {
    for (const std::int64_t side : distinct_winograd_tiles(anatomy)) {
      for (const std::int64_t vectors : {context.target.vector_registers > 16 ? 4 : 3, 2}) {
        const std::int64_t rows = tallest_tile(vectors, context, spare_registers(anatomy, context));
        consider(winograd_schedule(rows, vectors, side, anatomy, context));
        if (rows > 4) consider(winograd_schedule(rows - 1, vectors, side, anatomy, context));
      }
    }
  }
  if (may_save_multiplications(anatomy, context) && suits_pairs(anatomy, context)) {
    for (std::int64_t vectors = 2; vectors <= context.target.vector_registers / 8; ++vectors)
      consider(paired_schedule(vectors, anatomy, context));
  }
  std::ranges::stable_sort(priced, {}, &std::pair<double, Schedule>::first);
  auto schedules = priced | std::views::values | std::ranges::to<std::vector>();
  const auto first_fine =
      std::ranges::find(schedules, false, [](const Schedule& s) { return s.form == form::kPaired; });
  std::rotate(schedules.begin(), first_fine, first_fine + 1);
  return schedules;
}

}  // namespace tilewright
