// Open addressing: a table of slots holds positions in a list of keys. The compiler fills such tables and built
// libraries search them, perhaps on another system, so the hashes are spelled out here.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tilewright {

using HashSlot = std::int32_t;
inline constexpr HashSlot kEmptySlot = -1;

// At most a quarter fill, so that most searches end at their first slot.
inline std::vector<HashSlot> empty_slots(std::size_t keys) {
  return std::vector(std::bit_ceil(4 * keys + 1), kEmptySlot);
}

// FNV-1a.
inline std::uint64_t digest_of(std::string_view text) {
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const char byte : text) digest = (digest ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return digest;
}

// The slot whose position `is_wanted` accepts, or else the empty one where that belongs. An integer is its own digest.
template <typename IsWanted>
HashSlot& find_slot(std::span<HashSlot> slots, std::uint64_t digest, const IsWanted& is_wanted) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const std::size_t last = slots.size() - 1;
  std::size_t place = ((digest ^ (digest >> 32)) * kGoldenRatio >> 32) & last;
  while (slots[place] != kEmptySlot && !is_wanted(slots[place])) place = (place + 1) & last;
  return slots[place];
}

}  // namespace tilewright
