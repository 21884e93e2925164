// Conversions between float and the bits of the two 16-bit float types. They round to nearest, ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "support/dtype.h"

namespace tilewright {

inline float widen_half(DType type, std::uint16_t bits) {
  if (type == DType::kBFloat16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  return static_cast<float>(std::bit_cast<_Float16>(bits));
}

inline std::uint16_t narrow_to_half(DType type, float value) {
  if (type == DType::kFloat16) return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>(std::isnan(value) ? (bits >> 16) | 0x40
                                                      : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

}  // namespace tilewright
