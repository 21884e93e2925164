#include "schedules/accelerator/joining.h"

#include <algorithm>

#include "accelerator/emulator/timing.h"
#include "schedules/accelerator/emitter.h"
#include "schedules/accelerator/interleaver.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

using emulator::Funct;

// Moves a stream whose buffers lie at the ends of the scratchpad, and at the starts of the accumulator's banks, into
// the rows that `other` leaves free.
void move_beside(const TilePlan& other, std::span<emulator::Instruction> stream) {
  const RowSpan free = other.free_rows();
  const std::int64_t rows = other.hardware.scratchpad_rows();
  const auto move = [&](std::uint64_t& operand) {
    const auto block = emulator::Block::decode(operand);
    if (block.is_none()) return;
    operand += block.in_accumulator() ? other.sum_rows : block.row() < rows / 2 ? free.begin : free.end - rows;
  };
  for (auto& [funct, rs1, rs2] : stream) {
    const bool multiplies = funct == Funct::kPreload || funct == Funct::kComputeNew || funct == Funct::kComputeKeep;
    if (multiplies) move(rs1);
    if (multiplies || is_store(funct) || funct == emulator::mvin_funct(channel_of(funct))) move(rs2);
  }
}

bool fits_beside(const TilePlan& other, const TilePlan& plan) {
  const RowSpan free = other.free_rows();
  const std::int64_t input_rows = plan.input.count * plan.input.rows;
  const std::int64_t weight_rows = plan.weights.count * plan.weights.rows;
  return plan.misfit().empty() && input_rows + weight_rows <= free.end - free.begin &&
         std::max(input_rows, weight_rows) <= plan.hardware.scratchpad_rows() / 2 &&
         other.sum_rows + plan.sum_rows <= plan.hardware.accumulator_bank_rows();
}

// Whether the tiles go through all pixels for one range of channels, rather than through all channels of some pixels.
bool goes_by_channels(const TilePlan& plan) {
  const auto* outermost = std::ranges::find_if(plan.order, [&](TileLoop loop) { return plan.trips[loop] > 1; });
  return outermost != plan.order.end() && *outermost == kOutputs;
}

// Nothing if the size cannot shrink.
std::optional<Tiling> halved(const TilePlan& plan, TileLoop loop) {
  const std::int64_t size = plan.tiling.sizes[loop];
  const std::int64_t line = line_channels(plan.hardware);
  const std::int64_t unit = loop == kBatch || loop == kRows   ? 1
                            : loop != kColumns && size > line ? line
                                                              : plan.hardware.dim;
  Tiling tiling = plan.tiling;
  tiling.sizes[loop] = round_up(ceil_div(size, 2), unit);
  return tiling.sizes[loop] < size ? std::optional(tiling) : std::nullopt;
}

// The second layer goes in the order of the first, so that each tile is ready as soon as it can be. A sum, which has
// no window and nothing to reuse, also takes the first one's pixels.
Tiling following(const TilePlan& first, const TiledLayer& second) {
  constexpr std::int64_t kOutputsOutermost = 18;
  const std::int64_t line = line_channels(first.hardware);
  Tiling tiling = second.tiling;
  tiling.output_order = goes_by_channels(first) ? kOutputsOutermost : 0;
  tiling.input_buffers = tiling.weight_buffers = tiling.sum_buffers = 2;
  tiling.keep_input = kKeepTile;
  tiling.input_width = tiling.weight_width = tiling.store_width = line / first.hardware.dim;
  tiling.banks_apart = tiling.tight = tiling.short_first = 1;
  tiling.phased = 0;
  if (second.layer->is_paired) {
    const PerLoop& size = first.tiling.sizes;
    tiling.sizes = {1, 1, size[kBatch] * size[kRows] * size[kColumns], line, second.layer->rows.taps, 1, 1};
    tiling.outputs_first = 1;
  }
  return tiling;
}

// Shrinks the tiling until it fits beside `other`.
std::optional<Tiling> fitted_beside(const TilePlan& other, const Layer& layer, Tiling tiling) {
  for (const TileLoop loop : {kBatch, kRows, kColumns, kOutputs, kInputs}) {
    for (std::optional<Tiling> next = tiling; next; next = halved(TilePlan(layer, tiling, other.hardware), loop)) {
      for (const Keep keep : {kKeepAll, kKeepTile}) {
        tiling = *next;
        tiling.keep_weights = keep;
        if (fits_beside(other, TilePlan(layer, tiling, other.hardware))) return tiling;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Joint> join(const TiledLayer& first, const TiledLayer& second, const Hardware& hardware) {
  const TilePlan own(*first.layer, first.tiling, hardware);
  emulator::TimingEngine in_turn(hardware);
  emit_layer(own, *first.operands, in_turn);
  emit_layer(TilePlan(*second.layer, second.tiling, hardware), *second.operands, in_turn);

  std::int64_t least = in_turn.cycles();
  std::optional<Joint> best;
  for (const std::optional<Tiling>& tiling :
       {std::optional(own.tiling), halved(own, kOutputs), halved(own, kColumns), halved(own, kRows)}) {
    if (!tiling) continue;
    const TilePlan plan(*first.layer, *tiling, hardware);
    const std::optional<Tiling> beside = fitted_beside(plan, *second.layer, following(plan, second));
    if (!beside || !plan.misfit().empty()) continue;
    emulator::TimingEngine together(hardware, {.cycle_limit = least});
    emit_joined({first.layer, first.operands, *tiling}, {second.layer, second.operands, *beside}, hardware, together);
    if (together.fault() || together.cycles() >= least) continue;
    least = together.cycles();
    best = {*tiling, *beside, in_turn.cycles() - least};
  }
  return best;
}

std::array<RowSpan, 2> rows_beside(const TilePlan& first, const TilePlan& second) {
  const auto [begin, end] = first.free_rows();
  return {RowSpan{begin, begin + second.input.count * second.input.rows},
          RowSpan{end - second.weights.count * second.weights.rows, end}};
}

void emit_joined(const TiledLayer& first, const TiledLayer& second, const Hardware& hardware, emulator::Sink& sink) {
  const TilePlan plan(*first.layer, first.tiling, hardware);
  emulator::Recorder recorder;
  emit_layer(TilePlan(*second.layer, second.tiling, hardware), *second.operands, recorder, Input::kInMemory,
             second.residents);
  move_beside(plan, recorder.instructions);
  interleave([&](emulator::Sink& out) { emit_layer(plan, *first.operands, out, Input::kInMemory, first.residents); },
             recorder.instructions, hardware, sink);
}

}  // namespace tilewright::accelerator
