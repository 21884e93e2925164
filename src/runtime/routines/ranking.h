// What the routines that sort share.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "runtime/routines/elements.h"

namespace tilewright::routines {

// Unsigned integers in the order of the numbers, so that one sort serves every type.
template <typename T>
std::uint64_t sort_key(T number) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return std::numeric_limits<std::uint64_t>::max();
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(number) + 0.0);  // Makes -0 equal to 0.
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<std::uint64_t>(number) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

struct Ranked {
  std::uint64_t key;
  std::int64_t index;
  bool operator<(const Ranked& other) const { return key != other.key ? key < other.key : index < other.index; }
};

}  // namespace tilewright::routines
