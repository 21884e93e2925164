// A set of on-chip rows, which lets the functional engine check a whole block with a few instructions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "accelerator/emulator/decoder.h"

namespace tilewright::emulator {

class RowSet {
 public:
  explicit RowSet(std::int64_t rows) : words_(rows / 64 + 2) {}

  void insert_all() { std::ranges::fill(words_, kAll); }
  void clear() { std::ranges::fill(words_, 0); }
  void erase(std::uint64_t row) { words_[row / 64] &= ~(std::uint64_t{1} << (row % 64)); }

  // These take every row from the first to the last, so also those that a step passes over.
  [[gnu::always_inline]] bool overlaps_span(const Rows& rows) const {
    // Eight bytes hold at least so many rows from any row on.
    constexpr std::uint64_t kLongest = 57;
    const auto first = static_cast<std::uint64_t>(rows.first);
    const auto reach = static_cast<std::uint64_t>(rows.last() - rows.first);
    std::uint64_t bits = 0;
    std::memcpy(&bits, reinterpret_cast<const char*>(words_.data()) + first / 8, sizeof bits);
    return reach < kLongest ? (bits >> (first % 8) << (63 - reach)) != 0 : overlaps_long_span(rows);
  }
  void insert_span(const Rows& rows) {
    for_each_word(rows, [&](std::uint64_t word, std::uint64_t mask) { words_[word] |= mask; });
  }
  void erase_span(const Rows& rows) {
    for_each_word(rows, [&](std::uint64_t word, std::uint64_t mask) { words_[word] &= ~mask; });
  }

 private:
  static constexpr std::uint64_t kAll = ~std::uint64_t{0};

  [[gnu::noinline]] bool overlaps_long_span(const Rows& rows) const {
    std::uint64_t found = 0;
    for_each_word(rows, [&](std::uint64_t word, std::uint64_t mask) { found |= words_[word] & mask; });
    return found != 0;
  }

  // Each 64 rows visit two words, the second perhaps with an empty mask. A branch for that would be mispredicted.
  static void for_each_word(const Rows& rows, const auto& visit) {
    const auto last = static_cast<std::uint64_t>(rows.last());
    for (auto first = static_cast<std::uint64_t>(rows.first); first <= last; first += 64) {
      const std::uint64_t mask = kAll >> (63 - std::min<std::uint64_t>(last - first, 63));
      visit(first / 64, mask << (first % 64));
      visit(first / 64 + 1, mask >> 1 >> (63 - first % 64));
    }
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace tilewright::emulator
