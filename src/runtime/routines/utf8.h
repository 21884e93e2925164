// Decoding UTF-8 without the system's locales.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace tilewright::routines {

inline constexpr std::int32_t kLastCharacter = 0x10ffff;
inline constexpr std::int32_t kInvalidCharacter = kLastCharacter + 1;

struct Character {
  std::int32_t code = kInvalidCharacter;
  std::size_t bytes = 1;
};

// Of a text that is not empty. A byte that starts no valid sequence is one invalid character.
inline Character first_character(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t bytes = std::countl_one(lead);
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {};
  std::int32_t code = lead & (0x7f >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = (code << 6) | (byte & 0x3f);
  }
  constexpr std::array kLeastCodes{0x80, 0x800, 0x10000};
  const bool is_surrogate = (code >> 11) == (0xd800 >> 11);
  return code < kLeastCodes[bytes - 2] || code > kLastCharacter || is_surrogate ? Character{} : Character{code, bytes};
}

}  // namespace tilewright::routines
