// The L2 cache that Gemmini's DMA reads and writes through, as far as timing needs it: which lines it holds.
//
// It is fully associative and evicts the line that came first, so a program's cycles do not depend on where its
// tensors lie.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace tilewright::emulator {

class SharedCache {
 public:
  // `capacity` counts lines, and is a power of two.
  explicit SharedCache(std::uint64_t capacity) : entries_(capacity), newest_(capacity), fills_(capacity) {}

  // Whether the line was there. Afterwards it is.
  bool touch(std::uint64_t line) {
    const std::uint64_t capacity = entries_.size();
    const std::uint64_t mask = capacity - 1;
    std::uint64_t& newest = newest_[(line ^ (line >> std::countr_zero(capacity))) & mask];
    for (std::uint64_t fill = newest; fill + capacity > fills_; fill = entries_[fill & mask].older) {
      if (entries_[fill & mask].line == line) return true;
    }
    ++fills_;
    entries_[fills_ & mask] = {line, std::exchange(newest, fills_)};
    return false;
  }

 private:
  // Fills are numbered, and those with one hash are chained from the newest on. Nothing is ever unlinked: a search
  // stops at the first fill that is too old to be still there.
  struct Entry {
    std::uint64_t line = 0;
    std::uint64_t older = 0;
  };

  std::vector<Entry> entries_;
  std::vector<std::uint64_t> newest_;  // By hash.
  std::uint64_t fills_;
};

}  // namespace tilewright::emulator
