// Hashes that are the same on every machine and in every release, since logs store them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tilewright {

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);
inline std::uint64_t hash_text(std::string_view text, std::uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

// As `hash_text` of its contents.
std::uint64_t hash_file(const std::string& path, std::uint64_t seed);

// Sixteen hexadecimal digits.
std::string to_hex(std::uint64_t hash);

}  // namespace tilewright
