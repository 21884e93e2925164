#include "schedules/forms/rules_of_thumb.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "schedules/arithmetic/product.h"
#include "schedules/emit/operands.h"
#include "schedules/instructions/words.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kTallestTile = 14;

std::int64_t bytes_of_operand(std::size_t position, const Anatomy& anatomy, const Context& context) {
  const Operand& operand = anatomy.operands[position];
  if (anatomy.narrows) return converted_bytes(operand, anatomy.roots[0], anatomy.instruction->dot, context);
  return context.typical_count(axes_in(operand.unwindowed)) * bytes_of(operand.value.type());
}

}  // namespace

bool is_tiny(const Context& context) {
  constexpr double kWorthSharing = 150'000;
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

// A quarter of the registers is left for operands: LLVM tends to spill a tile that would just fit.
std::int64_t tallest_tile(std::int64_t vectors, const Context& context, std::int64_t spare) {
  const std::int64_t registers = context.target.vector_registers;
  // Each row then keeps its own operand in a register, and sums of centred bytes have one more row.
  if (InstructionSet(context.target).multiplies_by_lane)
    return std::clamp<std::int64_t>((registers - 2 * vectors - 1) / (vectors + 1), 1, kTallestTile);
  return std::clamp<std::int64_t>(std::min(registers * 3 / 4, registers - vectors - spare) / vectors, 1, kTallestTile);
}

std::int64_t tallest_tile(std::int64_t vectors, const Anatomy& anatomy, const Context& context) {
  const Expr reduction = (anatomy.producer ? anatomy.producer->nest : anatomy.roots[0]).reduction().value();
  const bool narrows = anatomy.producer ? anatomy.producer->narrows : anatomy.narrows;
  if ((narrows || reduction[0].op() == Op::kDot) && anatomy.instruction->dot.is_matrix()) {
    // Rows come m at a time, the one for centred bytes among them, and words may be wider than sums.
    constexpr std::int64_t kSpare = 3;
    const Dot& dot = anatomy.instruction->dot;
    const std::int64_t room =
        (context.target.vector_registers - kSpare) / vectors - bytes_of(dot.word) / bytes_of(dot.sum);
    const std::int64_t centring = !narrows && anatomy.instruction->needs_centring(dot_of(*reduction[0])) ? 1 : 0;
    return std::max<std::int64_t>(std::min(room, kTallestTile) / dot.m * dot.m - centring, 1);
  }
  // A step needs a register for its broadcast, and one for each product that waits for a separate addition.
  const Instruction* instruction = narrows || reduction.type() == DType::kInt32 ? instruction_for(context) : nullptr;
  return tallest_tile(vectors, context, instruction != nullptr && !instruction->accumulates ? 2 : 1);
}

// One row needs no register for an operand. More rows hold every vector of one factor, and a broadcast of the other.
bool tile_fits(std::int64_t rows, std::int64_t vectors, bool contracts, const Context& context) {
  return rows * vectors + (contracts && rows > 1 ? vectors + 1 : 2) <= context.target.vector_registers;
}

// Work items divide the larger factor and all read the smaller. An item's rows should stay in the L2 cache while
// the panels of weights stream past them.
Schedule gemm_schedule(std::int64_t rows, std::int64_t vectors, const Anatomy& anatomy, const Context& context,
                       const Schedule& start) {
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  Schedule schedule;
  auto& decisions = schedule.decisions;
  const Expr vector_axis = vector_axis_of(root, start, context);
  decisions = {{decision::kRows, rows},
               {decision::kVectors, vectors},
               {decision::kUnroll, usual_unroll(rows * vectors, roles.reduced, context)},
               {decision::kCopyFirst, needs_copy(anatomy.operands[0], root, vector_axis, context)},
               {decision::kCopySecond, needs_copy(anatomy.operands[1], root, vector_axis, context)}};
  decisions.insert_range(start.decisions);
  if (decision::kSkipPadding.of(start) != 0) decisions[decision::kCopyFirst] = 0;

  const std::size_t weights = position_of_weights(anatomy.operands, context);
  const std::int64_t weight_bytes = bytes_of_operand(weights, anatomy, context);
  const std::int64_t row_bytes = bytes_of_operand(1 - weights, anatomy, context);
  const bool converts = converts_rows(anatomy, context);
  // Widening what is stored narrow is no reason to copy it, since the product takes it as it is.
  if (anatomy.narrows) {
    decisions[weights == 0 ? decision::kCopySecond : decision::kCopyFirst] =
        !converts && !anatomy.operands[1 - weights].windows.empty();
    decisions[weights == 0 ? decision::kCopyFirst : decision::kCopySecond] = 0;
  }
  const bool copies = decisions[decision::kCopyFirst] + decisions[decision::kCopySecond] > 0;
  const std::int64_t items = least_items(context);
  const std::int64_t l2 = context.target.l2_bytes;

  const std::int64_t batches =
      std::min(context.typical_count(roles.batch), std::max(items, (row_bytes + weight_bytes) / (l2 / 8)));
  decisions[decision::kBatchParts] = std::min(batches, kMostParts);
  const std::int64_t wanted = ceil_div(copies ? items : fine_items(context), batches);
  const std::int64_t kept_bytes = decision::kCopyOutput.of(start) * context.typical_count(root.axes) * kFloatBytes;
  // Each further part of the rows reads all the weights again, or copies them, which only a tall part can afford.
  constexpr std::int64_t kTallPart = 96;
  const bool copies_weights = !context.is_constant(anatomy.operands[weights].value) &&
                              decisions[weights == 0 ? decision::kCopyFirst : decision::kCopySecond] != 0;
  const std::int64_t tall_parts = context.typical_count(roles.rows) / kTallPart;
  const std::int64_t fewest_parts = std::min<std::int64_t>(wanted, context.target.threads);
  const bool copies_too_often =
      copies_weights && tall_parts < fewest_parts && context.typical_count(roles.columns) >= kTallPart;
  if (weight_bytes / batches <= l2 / 4 && row_bytes >= weight_bytes && !copies_too_often) {
    const std::int64_t parts = std::max(wanted, (row_bytes + kept_bytes) / batches / (l2 / 8));
    decisions[decision::kRowParts] =
        shared_evenly(copies_weights ? std::clamp(tall_parts / 2, fewest_parts, parts) : parts, context);
    decisions[decision::kTileOrder] = std::to_underlying(LoopOrder::kRowsOutermost);
    return schedule;
  }
  const auto parts_of = [&](std::int64_t bytes) { return ceil_div(row_bytes / batches, bytes); };
  const std::int64_t row_parts =
      weight_bytes > 2 * row_bytes ? parts_of(2 * l2) : std::clamp(tall_parts, parts_of(l2 / 2), parts_of(l2 / 4));
  const std::int64_t steps = context.typical_count(roles.reduced) / (anatomy.narrows ? anatomy.instruction->dot.k : 1);
  const std::int64_t panel_bytes = steps * vectors * context.target.vector_bytes;
  if (context.typical_count(roles.rows) > rows)
    decisions[decision::kChunks] = std::clamp<std::int64_t>(panel_bytes / (l2 / 8) / 2 * 2, 1, 16);
  decisions[decision::kRowParts] = shared_evenly(row_parts, context);
  const std::int64_t to_share = ceil_div(copies ? fewest_parts : wanted, row_parts);
  // Open rows may turn out too few to share.
  const std::int64_t in_reserve =
      has_fixed_extents(roles.rows)
          ? 1
          : std::min<std::int64_t>(weight_bytes / batches / (l2 / 2), items / kItemsPerThread);
  decisions[decision::kColumnParts] = shared_evenly(std::max(to_share, in_reserve), context);
  decisions[decision::kTileOrder] = std::to_underlying(LoopOrder::kRowsInnermost);
  decisions[decision::kItemOrder] = std::to_underlying(LoopOrder::kRowsOutermost);
  decisions[decision::kPrefetch] = 1;
  if (converts && decisions[decision::kColumnParts] > 1) decisions[decision::kConvertOnce] = 1;
  return schedule;
}

}  // namespace tilewright
