#include "accelerator/emulator/load_order.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace tilewright::emulator {
namespace {

const char* memory_name(const Block& block) { return block.in_accumulator() ? "accumulator" : "scratchpad"; }

}  // namespace

LoadOrder::Memory::Memory(std::int64_t count)
    : rows(count),
      last_users{std::vector<Number>(count), std::vector<Number>(count)},
      fresh{RowSet(count), RowSet(count)} {}

LoadOrder::LoadOrder(const Hardware& hardware)
    : scratchpad_(hardware.scratchpad_rows()), accumulator_(hardware.accumulator_rows()) {}

void LoadOrder::reset() {
  fence();
  for (Memory* memory : {&scratchpad_, &accumulator_}) {
    std::ranges::fill(memory->rows, Row{});
    for (std::vector<Number>& users : memory->last_users) std::ranges::fill(users, 0);
    for (RowSet& fresh : memory->fresh) fresh.clear();
  }
}

void LoadOrder::fence() {
  fenced_loads_ = loads_;
  first_users_.clear();
}

bool LoadOrder::is_in_flight(Number load) const {
  if (load <= fenced_loads_) return false;
  const PerUnit& first_user = first_users_[load - fenced_loads_ - 1];
  const auto has_waited = [&](Unit unit) { return first_user[unit] != 0 && first_user[unit] <= awaited_[unit]; };
  return !has_waited(kExecute) && !has_waited(kStore);
}

void LoadOrder::load(const Transfer& load) {
  Memory& memory = memory_of(load.block);
  for (std::int64_t group = 0; group < load.groups; ++group) {
    const Rows rows = load.rows_of(group);
    for (const Unit unit : {kExecute, kStore}) {
      memory.fresh[unit].insert_span(rows);
      if (memory.latest_user[unit] <= awaited_[unit]) continue;
      const auto users = std::span(memory.last_users[unit]).subspan(rows.first, rows.count);
      awaited_[unit] =
          std::reduce(users.begin(), users.end(), awaited_[unit], [](Number a, Number b) { return std::max(a, b); });
    }
  }
  first_users_.emplace_back();
  ++loads_;
  for (std::int64_t group = 0; group < load.groups; ++group) overwrite(load.block, load.rows_of(group), loads_);
}

void LoadOrder::overwrite(const Block& block, const Rows& rows, Number load) {
  Row* const memory = memory_of(block).rows.data();
  Number landed = 0;  // Neighbouring rows mostly come from one load, which is then looked up once.
  for (std::int64_t index = rows.first; index <= rows.last(); ++index) {
    Row& row = memory[index];
    if (row.load == landed && row.rival == 0) [[likely]] {
      row.load = load;
      continue;
    }
    if (row.load == load) continue;
    if (is_in_flight(row.load)) {
      if (row.load > loads_before_last_user_) {
        trap(FaultKind::kUnorderedLoads, "an earlier load of ", memory_name(block), " row ", index,
             " may land after this one; put a FENCE between them");
      }
      row.rival = row.load;
    } else {
      landed = row.load;
      if (row.rival != 0 && !block.adds() && !is_in_flight(row.rival)) row.rival = 0;
    }
    row.load = load;
  }
}

void LoadOrder::wait_for_loads(Unit unit, const Block& block, const Rows& rows, bool reads) {
  const auto wait_for = [&](Number load) {
    if (load <= fenced_loads_) return;
    Number& first_user = first_users_[load - fenced_loads_ - 1][unit];
    if (first_user == 0) first_user = users_;
  };
  Memory& memory = memory_of(block);
  Row* const all_rows = memory.rows.data();
  Number previous_load = 0;
  for (std::int64_t i = 0; i < rows.count; ++i) {
    Row& row = all_rows[rows[i]];
    if (row.rival != 0) [[unlikely]] {
      if (reads) {
        trap(FaultKind::kUnorderedLoads, "two loads of ", memory_name(block), " row ", rows[i],
             " may have landed in either order; put a FENCE between them");
      }
      wait_for(std::exchange(row.rival, 0));
    }
    if (std::exchange(previous_load, row.load) != row.load) wait_for(row.load);
  }
  if (rows.step == 1) return memory.fresh[unit].erase_span(rows);
  for (std::int64_t i = 0; i < rows.count; ++i) memory.fresh[unit].erase(rows[i]);
}

void LoadOrder::store(const Transfer& store) {
  add_user();
  for (std::int64_t group = 0; group < store.groups; ++group) use(kStore, store.block, store.rows_of(group), true);
  if (!store.destination.is_none()) use(kStore, store.destination, store.destination_rows(), false);
}

}  // namespace tilewright::emulator
