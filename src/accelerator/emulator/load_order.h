// Finds loads that Gemmini's RTL may complete out of program order.
//
// A load waits only until earlier loads are issued, and a load of zeros bypasses the DMA. So a load that writes a row
// again must come after something that waits for the first: a FENCE, or a multiply or a store that uses one of the
// first load's rows and that this load, or one before it, waits for in turn.
//
// Two loads race otherwise. With no multiply or store between them that is a fault at once, and else when the row is
// read, because Gemmini's library loads some rows again and again that nothing ever reads.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "accelerator/emulator/decoder.h"

namespace tilewright::emulator {

// The operations trap, so they are only for use below Decoder::run.
class LoadOrder {
 public:
  explicit LoadOrder(const Hardware& hardware);

  void reset();
  void fence();
  void load(const Transfer& load);
  void multiply(const Multiply& multiply);
  void store(const Transfer& store);

 private:
  // Loads are numbered from 1 in program order, and so are multiplies and stores together. Zero is none.
  using Number = std::int64_t;
  enum Unit : std::uint8_t { kExecute, kStore };
  using PerUnit = std::array<Number, 2>;

  struct Row {
    Number load = 0;   // The last to write it.
    Number rival = 0;  // An earlier one that may have landed later.
    PerUnit last_user{};
  };

  std::vector<Row>& rows_of(Block block) { return block.in_accumulator() ? accumulator_ : scratchpad_; }
  bool is_in_flight(Number load) const;
  void use(Unit unit, Block block, Rows rows, bool reads);

  std::vector<Row> scratchpad_;
  std::vector<Row> accumulator_;
  Number fenced_loads_ = 0;
  std::vector<PerUnit> first_users_;  // Of each load since the last FENCE.
  Number users_ = 0;
  Number loads_before_last_user_ = 0;
  // The last instruction of each unit that a load has waited for. Units issue in order, so all before it have started.
  PerUnit awaited_{};
};

}  // namespace tilewright::emulator
