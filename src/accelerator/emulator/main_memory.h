// The arena as the accelerator sees it: it has bounds, and a stored byte cannot be loaded before the next FENCE.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "accelerator/emulator/decoder.h"

namespace tilewright::emulator {

class MainMemory {
 public:
  // Unless it tracks stores, it finds no missing FENCE.
  void attach(std::span<std::byte> arena, bool tracks_stores) {
    fence();
    tracks_stores_ = tracks_stores;
    arena_ = arena;
    unfenced_.resize(std::max(unfenced_.size(), arena.size() / 64 + 1));
  }

  void check_bounds(std::uint64_t address, std::uint64_t stride, std::int64_t rows, std::int64_t row_bytes) const {
    __extension__ using Wide = unsigned __int128;
    if (Wide{address} + Wide{stride} * (rows - 1) + row_bytes > arena_.size()) {
      trap(FaultKind::kOutOfRange, rows, " x ", row_bytes, " bytes at address ", address, " with stride ", stride,
           " do not fit an arena of ", arena_.size(), " bytes");
    }
  }

  // The first of some rows that may be loaded.
  const std::byte* readable(std::uint64_t address, std::uint64_t stride, std::int64_t rows, std::int64_t row_bytes) {
    check_bounds(address, stride, rows, row_bytes);
    if (address >= stored_end_ || address + (rows - 1) * stride + row_bytes <= stored_begin_)
      return arena_.data() + address;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::uint64_t first = address + row * stride;
      for_each_word(first, row_bytes, [&](std::uint64_t word, std::uint64_t mask) {
        if ((word & mask) != 0) {
          trap(FaultKind::kMissingFence, "the ", row_bytes, " bytes at address ", first,
               " overlap a store since the last one");
        }
      });
    }
    return arena_.data() + address;
  }

  // The bounds must have been checked.
  void write(std::uint64_t address, const void* source, std::int64_t bytes) {
    std::copy_n(static_cast<const std::byte*>(source), bytes, arena_.data() + address);
    if (!tracks_stores_) return;
    for_each_word(address, bytes, [](std::uint64_t& word, std::uint64_t mask) { word |= mask; });
    stored_begin_ = std::min(stored_begin_, address);
    stored_end_ = std::max(stored_end_, address + bytes);
  }

  void fence() {
    if (stored_end_ != 0) std::fill(&unfenced_[stored_begin_ / 64], &unfenced_[stored_end_ / 64] + 1, 0);
    stored_begin_ = std::numeric_limits<std::uint64_t>::max();
    stored_end_ = 0;
  }

 private:
  template <typename Visit>
  void for_each_word(std::uint64_t address, std::uint64_t bytes, const Visit& visit) {
    while (bytes > 0) {
      const std::uint64_t taken = std::min(bytes, 64 - address % 64);
      visit(unfenced_[address / 64], ~std::uint64_t{0} >> (64 - taken) << (address % 64));
      address += taken;
      bytes -= taken;
    }
  }

  std::span<std::byte> arena_;
  bool tracks_stores_ = true;
  std::vector<std::uint64_t> unfenced_;  // A bit for each byte.
  std::uint64_t stored_begin_ = 0;       // All the set bits lie in this range.
  std::uint64_t stored_end_ = 0;
};

}  // namespace tilewright::emulator
