#include "accelerator/emulator/load_order.h"

#include <algorithm>
#include <utility>

namespace tilewright::emulator {
namespace {

const char* memory_name(Block block) { return block.in_accumulator() ? "accumulator" : "scratchpad"; }

void for_each_row(const Transfer& transfer, const auto& visit) {
  for (std::int64_t group = 0; group < transfer.groups; ++group) {
    const Rows rows = transfer.rows_of(group);
    for (std::int64_t i = 0; i < rows.count; ++i) visit(rows[i]);
  }
}

}  // namespace

LoadOrder::LoadOrder(const Hardware& hardware)
    : scratchpad_(hardware.scratchpad_rows()), accumulator_(hardware.accumulator_rows()) {}

void LoadOrder::reset() {
  fence();
  std::ranges::fill(scratchpad_, Row{});
  std::ranges::fill(accumulator_, Row{});
}

void LoadOrder::fence() {
  fenced_loads_ += std::ssize(first_users_);
  first_users_.clear();
}

bool LoadOrder::is_in_flight(Number load) const {
  if (load <= fenced_loads_) return false;
  const PerUnit& first_user = first_users_[load - fenced_loads_ - 1];
  const auto has_waited = [&](Unit unit) { return first_user[unit] != 0 && first_user[unit] <= awaited_[unit]; };
  return !has_waited(kExecute) && !has_waited(kStore);
}

void LoadOrder::load(const Transfer& load) {
  std::vector<Row>& rows = rows_of(load.block);
  for_each_row(load, [&](std::int64_t index) {
    for (const Unit unit : {kExecute, kStore}) awaited_[unit] = std::max(awaited_[unit], rows[index].last_user[unit]);
  });
  first_users_.emplace_back();
  const Number number = fenced_loads_ + std::ssize(first_users_);
  for_each_row(load, [&](std::int64_t index) {
    Row& row = rows[index];
    if (row.load == number) return;
    if (is_in_flight(row.load)) {
      if (row.load > loads_before_last_user_) {
        trap(FaultKind::kUnorderedLoads, "an earlier load of ", memory_name(load.block), " row ", index,
             " may land after this one; put a FENCE between them");
      }
      row.rival = row.load;
    } else if (!load.block.adds() && !is_in_flight(row.rival)) {
      row.rival = 0;
    }
    row.load = number;
  });
}

void LoadOrder::use(Unit unit, Block block, Rows rows, bool reads) {
  const Number user = users_;
  const auto wait_for = [&](Number load) {
    if (load <= fenced_loads_) return;
    Number& first_user = first_users_[load - fenced_loads_ - 1][unit];
    if (first_user == 0) first_user = user;
  };
  Row* const memory = rows_of(block).data();
  Number previous_load = 0;  // Neighbouring rows mostly come from one load.
  for (std::int64_t i = 0; i < rows.count; ++i) {
    Row& row = memory[rows[i]];
    if (row.rival != 0) [[unlikely]] {
      if (reads) {
        trap(FaultKind::kUnorderedLoads, "two loads of ", memory_name(block), " row ", rows[i],
             " may have landed in either order; put a FENCE between them");
      }
      wait_for(std::exchange(row.rival, 0));
    }
    if (std::exchange(previous_load, row.load) != row.load) wait_for(row.load);
    row.last_user[unit] = user;
  }
  loads_before_last_user_ = fenced_loads_ + std::ssize(first_users_);
}

void LoadOrder::multiply(const Multiply& multiply) {
  ++users_;
  if (multiply.has_new_weights) use(kExecute, multiply.weights, multiply.weight_rows(), true);
  use(kExecute, multiply.a, multiply.a_rows(), true);
  use(kExecute, multiply.sums, multiply.sum_rows(), multiply.sums.adds());
}

void LoadOrder::store(const Transfer& store) {
  ++users_;
  for (std::int64_t group = 0; group < store.groups; ++group) use(kStore, store.block, store.rows_of(group), true);
}

}  // namespace tilewright::emulator
