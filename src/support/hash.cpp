#include "support/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <format>

namespace tilewright {

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string to_hex(std::uint64_t hash) { return std::format("{:016x}", hash); }

}  // namespace tilewright
