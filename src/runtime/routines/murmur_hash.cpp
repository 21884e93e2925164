#include <bit>
#include <cstring>

#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// Of at most four bytes, the first being the lowest.
std::uint32_t scrambled(std::span<const std::byte> bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes.data(), bytes.size());
  return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
}

// Austin Appleby's MurmurHash3_x86_32.
std::uint32_t hash_of(std::span<const std::byte> bytes, std::uint32_t seed) {
  std::uint32_t hash = seed;
  std::span<const std::byte> rest = bytes;
  for (; rest.size() >= 4; rest = rest.subspan(4)) {
    hash = std::rotl(hash ^ scrambled(rest.first(4)), 13) * 5 + 0xe6546b64;
  }
  hash ^= scrambled(rest) ^ static_cast<std::uint32_t>(bytes.size());
  for (const auto& [shift, factor] : {std::pair{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1U}}) {
    hash = (hash ^ (hash >> shift)) * factor;
  }
  return hash;
}

}  // namespace

void murmur_hash(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto hashes = call.outputs.allocate(0, x.dims).elements<std::uint32_t>();
  const std::size_t size = bytes_of(x.type);
  for (std::size_t k = 0; k < hashes.size(); ++k) {
    const std::span<const std::byte> bytes =
        x.type == DType::kString ? std::as_bytes(std::span(call.strings.text(x.elements<StringHandle>()[k])))
                                 : std::span<const std::byte>(x.data + k * size, size);
    hashes[k] = hash_of(bytes, static_cast<std::uint32_t>(call.options[0]));
  }
}

}  // namespace tilewright::routines
