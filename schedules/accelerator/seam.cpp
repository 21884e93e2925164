#include "schedules/accelerator/seam.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright::accelerator {

using emulator::Funct;
using emulator::Instruction;

LooseEnds loose_ends_of(const TilePlan& plan, const Operands& operands, std::int64_t first_row) {
  const Layer& layer = plan.layer;
  const std::int64_t last_pixel =
      layer.output.at(layer.groups - 1, layer.batch - 1, layer.output_rows() - 1, layer.output_columns() - 1);
  LooseEnds ends{operands.output, operands.output + (last_pixel + layer.outputs) * layer.output_bytes(plan.hardware)};
  for (std::int64_t slot = 0; slot < plan.input.count; ++slot) {
    const std::int64_t begin = first_row + plan.input_row(slot);
    ends.unread_rows.push_back({begin, begin + plan.input.rows});
  }
  // A last, narrower block of diagonal weights is loaded with all D rows, and multiplied with fewer.
  if (layer.kind == LayerKind::kDiagonal && layer.outputs % plan.depth != 0)
    ends.unread_rows.push_back({0, plan.hardware.scratchpad_rows()});
  return ends;
}

Seam::Seam(std::optional<LooseEnds> before, const Hardware& hardware, emulator::Sink& sink)
    : before_(std::move(before)), hardware_(hardware), out_(sink) {}

bool Seam::consume(std::span<const Instruction> instructions) {
  for (const Instruction& instruction : instructions) {
    const Funct funct = instruction.funct;
    if (before_ && (funct == Funct::kPreload || is_store(funct) || funct == Funct::kFence)) {
      emit_opening(/*is_before_fence=*/true);
      out_.fence();
      emit_opening(/*is_before_fence=*/false);
      before_.reset();
    }
    before_ ? opening_.push_back(instruction) : pass_on(instruction);
  }
  return !out_.stopped();
}

void Seam::finish(bool ends_region) {
  if (ends_region) out_.fence();
  out_.flush();
}

// After its last FENCE, a layer only turns its tables off.
void Seam::pass_on(const Instruction& instruction) {
  const bool is_table = instruction.funct == Funct::kScales || instruction.funct == Funct::kLut;
  if (!is_table && std::exchange(holds_fence_, instruction.funct == Funct::kFence)) out_.fence();
  if (instruction.funct != Funct::kFence) out_.emit(instruction);
}

// Both halves configure the loads in full, so each load finds what it would have.
void Seam::emit_opening(bool is_before_fence) {
  std::array<emulator::LoadConfig, emulator::kLoadChannels> configs;
  for (const Instruction& instruction : opening_) {
    const int channel = channel_of(instruction.funct);
    const bool configures_loads =
        instruction.funct == Funct::kConfig &&
        emulator::kConfigKind.of(instruction.rs1) == std::to_underlying(emulator::ConfigKind::kLoad);
    if (configures_loads) {
      const emulator::LoadConfig config = decode_load_config(instruction);
      configs[config.channel] = config;
    }
    const bool is_late = instruction.funct == emulator::mvin_funct(channel) && !is_early(instruction, configs[channel]);
    if (configures_loads || is_late != is_before_fence) out_.emit(instruction);
  }
}

bool Seam::is_early(const Instruction& load, const emulator::LoadConfig& config) const {
  const auto block = emulator::Block::decode(load.rs2);
  const std::int64_t bytes = block.in_accumulator() && !config.narrow ? emulator::kSumBytes : hardware_.element_bytes();
  const std::uint64_t end = load.rs1 + (block.rows - 1) * config.stride + block.columns * bytes;
  if (load.rs1 < before_->output_end && end > before_->output_begin) return false;
  const std::int64_t end_row =
      block.row() + (ceil_div(block.columns, hardware_.dim) - 1) * config.block_stride + block.rows;
  return block.in_accumulator() || std::ranges::none_of(before_->unread_rows, [&](RowSpan rows) {
           return block.row() < rows.end && end_row > rows.begin;
         });
}

}  // namespace tilewright::accelerator
