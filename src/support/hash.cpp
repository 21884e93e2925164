#include "support/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <format>

#include "support/files.h"

namespace tilewright {

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t hash_file(const std::string& path, std::uint64_t seed) {
  XXH3_state_t state{};
  XXH3_64bits_reset_withSeed(&state, seed);
  const MappedFile file = map_file(path);
  for_each_piece(file, 0, file.size, [&](auto piece) { XXH3_64bits_update(&state, piece.data(), piece.size()); });
  return XXH3_64bits_digest(&state);
}

std::string to_hex(std::uint64_t hash) { return std::format("{:016x}", hash); }

}  // namespace tilewright
