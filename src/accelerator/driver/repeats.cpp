// LZ77 with no window. After the first byte and the whole length come pieces: a count of literal bytes, those bytes,
// and the length and the distance of a repeat. All numbers are varints.
#include "accelerator/driver/repeats.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace tilewright {
namespace {

constexpr std::size_t kShortestRepeat = 16;
constexpr int kHashBits = 14;

void put_number(std::vector<std::byte>& bytes, std::size_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<std::byte>(number | 0x80));
  bytes.push_back(static_cast<std::byte>(number));
}

std::size_t take_number(const std::byte*& next) {
  std::size_t number = 0;
  for (std::size_t shift = 0, part = 0x80; part >= 0x80; shift += 7) {
    part = std::to_integer<std::size_t>(*next++);
    number |= (part & 0x7f) << shift;
  }
  return number;
}

std::size_t hash_at(const std::byte* bytes) {
  constexpr std::uint64_t kOddFactor = 0x9e3779b97f4a7c15;
  std::uint64_t words[kShortestRepeat / 8];
  std::memcpy(words, bytes, sizeof words);
  return (words[0] * kOddFactor ^ words[1]) * kOddFactor >> (64 - kHashBits);
}

}  // namespace

// Only the places where a repeat has broken off are remembered. An outer loop comes back to exactly those.
std::vector<std::byte> without_repeats(std::span<const std::byte> stream) {
  std::vector<std::byte> shortened{kWithoutRepeats};
  put_number(shortened, stream.size());
  std::size_t done = 0;
  const auto put_piece = [&](std::size_t at, std::size_t length, std::size_t distance) {
    put_number(shortened, at - done);
    shortened.append_range(stream.subspan(done, at - done));
    put_number(shortened, length);
    put_number(shortened, distance);
    done = at + length;
  };
  std::vector<std::size_t> latest(1 << kHashBits);
  for (std::size_t at = 1; at + kShortestRepeat <= stream.size(); at = std::max(at + 1, done)) {
    const std::size_t earlier = std::exchange(latest[hash_at(&stream[at])], at);
    const std::span rest = stream.subspan(at);
    const std::size_t length = std::ranges::mismatch(rest, stream.subspan(earlier)).in1 - rest.begin();
    if (length >= kShortestRepeat) put_piece(at, length, at - earlier);
  }
  if (done < stream.size()) put_piece(stream.size(), 0, 0);
  return shortened;
}

std::vector<std::byte> with_repeats(std::span<const std::byte> shortened) {
  const std::byte* next = shortened.data() + 1;
  std::vector<std::byte> stream(take_number(next));
  for (auto out = stream.begin(); out != stream.end();) {
    const std::size_t literals = take_number(next);
    out = std::copy_n(std::exchange(next, next + literals), literals, out);
    const auto end = out + static_cast<std::ptrdiff_t>(take_number(next));
    const auto source = out - static_cast<std::ptrdiff_t>(take_number(next));
    // A repeat may overlap its source, and then each copy doubles what the next can take.
    while (out != end) out = std::copy_n(source, std::min(out - source, end - out), out);
  }
  return stream;
}

}  // namespace tilewright
