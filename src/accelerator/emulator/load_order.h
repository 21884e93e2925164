// Finds loads that Gemmini's RTL may complete out of program order.
//
// A load waits only until earlier loads are issued, and a load of zeros bypasses the DMA. So a load that writes a row
// again must come after something that waits for the first: a FENCE, or a multiply or a store that uses one of the
// first load's rows and that this load, or one before it, waits for in turn.
//
// Two loads race otherwise. With no multiply or store between them that is a fault at once, and else when the row is
// read, because Gemmini's library loads some rows again and again that nothing ever reads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "accelerator/emulator/decoder.h"
#include "accelerator/emulator/row_set.h"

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
  };

  struct Memory {
    explicit Memory(std::int64_t count);

    std::vector<Row> rows;
    std::array<std::vector<Number>, 2> last_users;  // By unit and row.
    PerUnit latest_user{};                          // Of any row.
    std::array<RowSet, 2> fresh;                    // The rows that a unit has not used since their last load.
  };

  Memory& memory_of(const Block& block) { return block.in_accumulator() ? accumulator_ : scratchpad_; }
  bool is_in_flight(Number load) const;
  void overwrite(const Block& block, const Rows& rows, Number load);
  void add_user() {
    ++users_;
    loads_before_last_user_ = loads_;
  }
  void use(Unit unit, const Block& block, const Rows& rows, bool reads);
  void wait_for_loads(Unit unit, const Block& block, const Rows& rows, bool reads);

  Memory scratchpad_;
  Memory accumulator_;
  Number loads_ = 0;
  Number fenced_loads_ = 0;
  std::vector<PerUnit> first_users_;  // Of each load since the last FENCE.
  Number users_ = 0;
  Number loads_before_last_user_ = 0;
  // The last instruction of each unit that a load has waited for. Units issue in order, so all before it have started.
  PerUnit awaited_{};
};

// Only a unit's first use of a row has a load to wait for, or a rival to find.
[[gnu::always_inline]] inline void LoadOrder::use(Unit unit, const Block& block, const Rows& rows, bool reads) {
  Memory& memory = memory_of(block);
  if (memory.fresh[unit].overlaps_span(rows)) wait_for_loads(unit, block, rows, reads);
  Number* const last_users = memory.last_users[unit].data();
  const Number user = memory.latest_user[unit] = users_;
  if (rows.step == 1 && rows.count >= 4) {
    // Whole vectors, of which the last may overlap the one before.
    for (std::int64_t row = rows.first; row + 4 <= rows.last(); row += 4) std::fill_n(last_users + row, 4, user);
    std::fill_n(last_users + rows.last() - 3, 4, user);
  } else {
    for (std::int64_t i = 0; i < rows.count; ++i) last_users[rows[i]] = user;
  }
}

[[gnu::always_inline]] inline void LoadOrder::multiply(const Multiply& multiply) {
  add_user();
  if (multiply.has_new_weights) use(kExecute, multiply.weights, multiply.weight_rows(), true);
  use(kExecute, multiply.a, multiply.a_rows(), true);
  use(kExecute, multiply.sums, multiply.sum_rows(), multiply.sums.adds());
}

}  // namespace tilewright::emulator
