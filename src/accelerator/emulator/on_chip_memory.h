// The scratchpad or the accumulator of the functional engine. It knows which lanes have been written.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "accelerator/emulator/decoder.h"
#include "accelerator/emulator/int8_kernels.h"
#include "accelerator/emulator/row_set.h"

namespace tilewright::emulator {

template <typename Lane>
class OnChipMemory {
 public:
  OnChipMemory(const char* name, std::int64_t rows, std::int64_t dim)
      : name_(name),
        dim_(dim),
        lanes_(rows * dim + kTile + kCacheLine),
        first_(-reinterpret_cast<std::uintptr_t>(lanes_.data()) % kCacheLine / sizeof(Lane)),
        written_(rows),
        incomplete_(rows) {}

  void forget() {
    std::ranges::fill(written_, 0);
    incomplete_.insert_all();
  }

  [[gnu::always_inline]] void check_written(const Rows& rows, std::int64_t lanes) const {
    if (incomplete_.overlaps_span(rows)) check_each(rows, lanes);
  }

  [[gnu::always_inline]] void mark_written(const Rows& rows, std::int64_t lanes) {
    if (incomplete_.overlaps_span(rows)) mark_each(rows, lanes);
  }

  void check_written(const Transfer& transfer) const {
    for (std::int64_t group = 0; group < transfer.groups; ++group)
      check_written(transfer.rows_of(group), lanes_of(transfer, group));
  }

  void mark_written(const Transfer& transfer) {
    for (std::int64_t group = 0; group < transfer.groups; ++group)
      mark_written(transfer.rows_of(group), lanes_of(transfer, group));
  }

  // A kernel may read kTile lanes from any row, even if rows are shorter.
  Lane* row(std::int64_t index) { return &lanes_[first_ + index * dim_]; }

 private:
  static constexpr std::size_t kCacheLine = 64;

  [[gnu::noinline]] void check_each(const Rows& rows, std::int64_t lanes) const {
    for (std::int64_t i = 0; i < rows.count; ++i) {
      if (written_[rows[i]] < lanes) {
        trap(FaultKind::kUnwrittenLane, "nothing has written lane ", written_[rows[i]], " of ", name_, " row ",
             rows[i]);
      }
    }
  }

  [[gnu::noinline]] void mark_each(const Rows& rows, std::int64_t lanes) {
    for (std::int64_t i = 0; i < rows.count; ++i) {
      written_[rows[i]] = std::max(written_[rows[i]], static_cast<std::int16_t>(lanes));
      if (lanes == dim_) incomplete_.erase(rows[i]);
    }
  }

  std::int64_t lanes_of(const Transfer& transfer, std::int64_t group) const {
    return std::min(dim_, transfer.block.columns - group * dim_);
  }

  const char* name_;
  std::int64_t dim_;
  std::vector<Lane> lanes_;
  std::size_t first_;                  // Row 0 starts on a cache line, so that no vector straddles two.
  std::vector<std::int16_t> written_;  // Every write starts at lane 0, so a row's written lanes are its first few.
  RowSet incomplete_;                  // The rows that have an unwritten lane.
};

}  // namespace tilewright::emulator
