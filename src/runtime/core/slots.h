// Open addressing: a table of slots holds positions in a list of keys. The compiler fills such tables and built
// libraries search them, perhaps on another system, so the hashes are spelled out here.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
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

// Texts of one length up to this have equal digests only if they are equal.
inline constexpr std::size_t kLongestExactDigest = 8;

// Every byte of a text that short, in a few loads that may overlap.
inline std::uint64_t word_of_text(std::string_view text) {
  const auto at = [&](std::size_t position, auto part) -> std::uint64_t {
    std::memcpy(&part, text.data() + position, sizeof part);
    return part;
  };
  const std::size_t size = text.size();
  if (size >= 4) return at(0, std::uint32_t{}) | at(size - 4, std::uint32_t{}) << 32;
  if (size == 0) return 0;
  return at(0, std::uint8_t{}) | at(size / 2, std::uint8_t{}) << 8 | at(size - 1, std::uint8_t{}) << 16;
}

inline std::uint64_t digest_of(std::string_view text) {
  constexpr std::uint64_t kOdd = 0xd6e8feb86659fd93;
  std::uint64_t digest = text.size() * kOdd;
  for (; text.size() > kLongestExactDigest; text.remove_prefix(kLongestExactDigest))
    digest = std::rotl((digest ^ word_of_text(text.substr(0, kLongestExactDigest))) * kOdd, 32);
  return (digest ^ word_of_text(text)) * kOdd;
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
