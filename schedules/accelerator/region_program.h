// The layers of a region as one program, in which they overlap. Memory ends up as if they had run one by one,
// but for the results that stay in the scratchpad.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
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
  bool only_feeds_next = false;  // Nothing but the next layer's input reads its result.
};

class RegionProgram {
 public:
  // The layers and their operands must outlive it.
  RegionProgram(std::span<const ScheduledLayer> layers, emulator::Hardware hardware);

  // Whether the layer runs inside the one before it.
  bool is_joined(std::size_t layer) const { return layer < is_joined_.size() && is_joined_[layer]; }
  // Whether the layer before it has left its whole input in the scratchpad.
  bool finds_input_loaded(std::size_t layer) const;

  // Whether its result stays in the scratchpad for the next layer, and never reaches memory.
  bool keeps_result(std::size_t layer) const { return layers_[layer].residents.output != nullptr; }
  std::int64_t cycles_saved_by_residents() const { return saved_by_residents_; }

  // The program is a part for each layer, in order, and a joined layer's is empty. They may be written at once.
  void emit_part(std::size_t layer, emulator::Sink& sink) const;
  void emit(emulator::Sink& sink) const;

 private:
  // How a layer's tiling gives way to a resident tensor.
  enum class Room : std::uint8_t {
    kAsItIs,
    kAlone,  // It is not joined, and has its buffers at the two ends of the scratchpad.
    kSlim,   // And it has no buffers but those for its tiles.
  };
  using Rooms = std::pair<Room, Room>;  // The writer's and the reader's.

  void join_neighbours();

  // These are in region_residents.cpp.
  void keep_results(std::span<const ScheduledLayer> layers);
  std::optional<Rooms> fastest_rooms(std::size_t writer, const accelerator::Resident& result) const;
  std::optional<RegionProgram> keeping(std::size_t writer, accelerator::Resident result, Rooms rooms) const;
  void make_room(std::size_t layer, Room room);
  std::optional<std::vector<accelerator::RowSpan>> rows_in_use(std::size_t layer) const;
  std::int64_t cycles(std::size_t first, std::size_t last) const;

  // Of the one or two layers that run together with this one.
  std::size_t first_beside(std::size_t layer) const { return is_joined(layer) ? layer - 1 : layer; }
  std::size_t last_beside(std::size_t layer) const { return is_joined(layer + 1) ? layer + 1 : layer; }
  accelerator::TilePlan plan_of(std::size_t layer) const;

  emulator::Hardware hardware_;
  std::vector<accelerator::TiledLayer> layers_;
  std::vector<accelerator::Tiling> own_tilings_;  // Before any gave way to a neighbour.
  std::vector<bool> is_joined_;
  std::int64_t saved_by_residents_ = 0;
};

}  // namespace tilewright
