// The layers of a region as one program, in which they overlap. Memory ends up as if they had run one by one.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/partition/layer.h"
#include "graph/schedule.h"
#include "schedules/accelerator/joining.h"

namespace tilewright {

struct ScheduledLayer {
  const Layer* layer = nullptr;
  const Operands* operands = nullptr;
  Schedule schedule;
};

class RegionProgram {
 public:
  // The layers and their operands must outlive it.
  RegionProgram(std::span<const ScheduledLayer> layers, emulator::Hardware hardware);

  // Whether the layer runs inside the one before it.
  bool is_joined(std::size_t layer) const { return layer < is_joined_.size() && is_joined_[layer]; }
  // Whether the layer before it has left its whole input in the scratchpad.
  bool finds_input_loaded(std::size_t layer) const;

  // The program is a part for each layer, in order, and a joined layer's is empty. They may be written at once.
  void emit_part(std::size_t layer, emulator::Sink& sink) const;
  void emit(emulator::Sink& sink) const;

 private:
  void join_neighbours();
  accelerator::TilePlan plan_of(std::size_t layer) const;

  emulator::Hardware hardware_;
  std::vector<accelerator::TiledLayer> layers_;
  std::vector<bool> is_joined_;
};

}  // namespace tilewright
