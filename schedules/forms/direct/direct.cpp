#include "schedules/forms/direct/direct.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "schedules/emit/operands.h"
#include "schedules/emit/padding.h"
#include "schedules/forms/forms.h"
#include "schedules/forms/rules_of_thumb.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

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

// A depthwise window uses each input only a few times, so guarding its loads costs less than a padded copy does.
Schedule depthwise_schedule(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context,
                            const Schedule& start = {}) {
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
      {decision::kCopyFirst, is_strided(anatomy.operands[0], vector_axis_of(root, start, context), context)},
      {decision::kRowParts, least_items(context)},
  };
  if (decision::kCopyOutput.of(start) == 0) return schedule;
  // Channels are planes then, so an item takes a few of those, whole if they fit the cache.
  const std::int64_t panels =
      ceil_div(context.typical_count(roles_of(root, context).batch), vectors * context.lanes_for(DType::kFloat32));
  const auto to_fit = static_cast<std::int64_t>(context.workload.bytes()) / (context.target.l2_bytes / 4);
  schedule.decisions[decision::kBatchParts] = std::min(panels, kMostParts);
  schedule.decisions[decision::kRowParts] =
      std::min(ceil_div(std::max(least_items(context), to_fit), panels), kMostParts);
  schedule.decisions.insert_range(start.decisions);
  return schedule;
}

// For each width, the taller tiles, which differ mostly in their tails. One row suits a product with a vector.
std::vector<std::pair<std::int64_t, std::int64_t>> register_tiles(const Anatomy& anatomy, const Context& context) {
  const std::int64_t rows_at_once = anatomy.instruction == nullptr ? 1 : anatomy.instruction->dot.m;
  std::vector<std::pair<std::int64_t, std::int64_t>> tiles{{1, 8}};
  for (const std::int64_t vectors : {4, 3, 2, 1}) {
    const std::int64_t tallest = tallest_tile(vectors, anatomy, context);
    for (std::int64_t rows = tallest; 2 * rows > tallest; rows -= rows_at_once) tiles.emplace_back(rows, vectors);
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
  if (panels > 2 && converts_rows(anatomy, context)) decisions[decision::kConvertOnce] = 1;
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
  const std::int64_t height =
      std::min<std::int64_t>(anatomy.narrows ? tallest_tile(width, anatomy, context) : tallest_tile(width, context), 8);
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

// A padded copy of an image costs little, unless a dilation makes most of it padding. At open sizes any might.
bool should_skip_padding(const Anatomy& anatomy, const Context& context) {
  constexpr double kMostlyImage = 0.75;
  if (!can_skip_padding(anatomy, context)) return false;
  const Operand& image = anatomy.operands[0];
  const std::int64_t dilation = std::ranges::max(image.windows, {}, &Window::dilation).dilation;
  const bool is_open_image = image.windows.size() > 1 && !has_fixed_extents(anatomy.roots[0].axes);
  return dilation > 1 && (is_open_image || share_on_image(image, context) < kMostlyImage);
}

// The ways to go about a product, whatever its tile.
std::vector<Schedule> approaches(const Anatomy& anatomy, const Context& context) {
  std::vector<Schedule> found(1);
  if (const std::optional<Expr> channels = scattered_channels(anatomy, context)) {
    found.push_back({.decisions = {{decision::kVectorAxis, vector_axis_number(anatomy.roots[0], *channels)},
                                   {decision::kCopyOutput, 1}}});
  }
  if (!should_skip_padding(anatomy, context)) return found;
  found.back().decisions[decision::kSkipPadding] = 1;
  return {found.back()};
}

std::vector<Schedule> tilings(const Anatomy& anatomy, const Context& context) {
  if (anatomy.roots.empty()) return {Schedule{}};
  if (!anatomy.contracts && !anatomy.producer) return {plain_schedule(anatomy, context)};
  std::vector<Schedule> found;
  if (anatomy.producer) {
    const auto fused = anatomy.locals.size() == 1 ? window_after_product : product_after_product;
    for (const auto& [rows, vectors] : register_tiles(anatomy, context)) {
      if (rows > 1) found.push_back(fused(rows, vectors, anatomy, context));
    }
  } else if (!anatomy.operands[0].windows.empty() && roles_of(anatomy.roots[0], context).columns.empty()) {
    // A one-dimensional filter has no rows, so its tile is all vectors.
    if (anatomy.roots[0].axes.size() == 1) found.push_back(depthwise_schedule(1, 4, anatomy, context));
    for (const auto& [start, rows] :
         std::views::cartesian_product(approaches(anatomy, context), std::array{7, 8, 5, 4})) {
      found.push_back(
          depthwise_schedule(rows, 2 * rows <= context.target.vector_registers / 2 ? 2 : 1, anatomy, context, start));
    }
  } else {
    for (const Schedule& start : approaches(anatomy, context)) {
      for (const auto& [rows, vectors] : register_tiles(anatomy, context))
        found.push_back(gemm_schedule(rows, vectors, anatomy, context, start));
    }
  }
  return found;
}

std::vector<Schedule> defaults(const Anatomy& anatomy, const Context& context) {
  std::vector<Schedule> found = tilings(anatomy, context);
  const std::int64_t parts = most_reduction_parts(anatomy, context);
  if (parts == 1) return found;
  for (Schedule schedule : std::vector(found)) {
    schedule.decisions[decision::kReductionParts] = std::min(parts, decision::kReductionParts.most);
    found.push_back(std::move(schedule));
  }
  return found;
}

bool fits_registers(const Schedule& schedule, const Anatomy& anatomy, const Context& context) {
  using namespace decision;
  return tile_fits(kRows.of(schedule), kVectors.of(schedule), anatomy.contracts, context) &&
         tile_fits(kProducerRows.of(schedule), kProducerVectors.of(schedule), true, context);
}

template <std::int64_t... kValues>
Choices for_producer(const Anatomy& anatomy, const Context& /*context*/) {
  return anatomy.producer ? Choices{kValues...} : Choices{};
}

}  // namespace

namespace decision {
constexpr Decision kProducerRows{"producer.rows", 1, 32, for_producer<1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14>};
constexpr Decision kProducerVectors{"producer.vectors", 1, 16, for_producer<1, 2, 3, 4, 5, 6>};
constexpr Decision kProducerOrder{"producer.order", 0, 2, for_producer<1, 2>};
}  // namespace decision

Form direct_form() {
  using namespace decision;
  return {.name = "direct",
          .applies = [](const Anatomy&, const Context&) { return true; },
          .narrows_plain_sums = true,
          .decisions = {kLanes,         kVectors,      kRowParts,        kRows,          kUnroll,     kCopyFirst,
                        kCopySecond,    kProducerRows, kProducerVectors, kProducerOrder, kUnfused,    kColumnParts,
                        kPrefetch,      kPrefetchData, kVectorAxis,      kBatchParts,    kTileOrder,  kItemOrder,
                        kStrip,         kChunks,       kMatrix,          kConvertOnce,   kCopyOutput, kSkipPadding,
                        kReductionParts},
          .defaults = defaults,
          .fits_registers = fits_registers,
          .outline = direct_outline};
}

}  // namespace tilewright
