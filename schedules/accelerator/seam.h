// Sews a layer's stream to the one before it, so that its first loads overlap that one's last multiplies and stores.
//
// A layer ends with a FENCE. Here that FENCE moves on into the next layer, past those first loads that need nothing of
// the layer before: weights, biases, tables, and inputs that were made earlier.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

// What may still be under way when a layer's last instruction has been issued.
struct LooseEnds {
  std::uint64_t output_begin = 0;  // In memory.
  std::uint64_t output_end = 0;
  // Some loads into these scratchpad rows are never read, so nothing but a FENCE waits for them.
  std::vector<RowSpan> unread_rows;
};
// `first_row` is where the plan's row 0 has been moved to.
LooseEnds loose_ends_of(const TilePlan& plan, const Operands& operands, std::int64_t first_row);

// Takes one layer's stream, and passes it on without its last FENCE.
class Seam final : public emulator::Sink {
 public:
  // A region's first layer has nothing before it.
  Seam(std::optional<LooseEnds> before, const Hardware& hardware, emulator::Sink& sink);

  bool consume(std::span<const emulator::Instruction> instructions) override;
  // Must follow the last instruction.
  void finish(bool ends_region);

 private:
  void pass_on(const emulator::Instruction& instruction);
  void emit_opening(bool is_before_fence);
  bool is_early(const emulator::Instruction& load, const emulator::LoadConfig& config) const;

  std::optional<LooseEnds> before_;  // Until the FENCE that waits for them.
  const Hardware& hardware_;
  emulator::Assembler out_;
  std::vector<emulator::Instruction> opening_;  // Up to the first multiply, store or FENCE.
  bool holds_fence_ = false;
};

}  // namespace tilewright::accelerator
