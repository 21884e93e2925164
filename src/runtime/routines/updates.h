// What the routines that combine new elements with old ones share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

template <Combination How, typename T>
T combined(T a, T b) {
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (How == Combination::kAdd) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if constexpr (How == Combination::kMultiply) return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  if constexpr (How == Combination::kMin) return b < a || std::isnan(b) ? b : a;
  if constexpr (How == Combination::kMax) return b > a || std::isnan(b) ? b : a;
  if constexpr (How == Combination::kLogAddExp) {
    // Equal infinities have no difference.
    return std::max(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
  }
  return b;
}

// Combines `count` elements with as many of `to`.
using Update = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

template <Combination How, typename T>
void update(std::byte* to, const std::byte* from, std::int64_t count) {
  auto* old = reinterpret_cast<T*>(to);
  std::transform(old, old + count, reinterpret_cast<const T*>(from), old, [](T a, T b) { return combined<How>(a, b); });
}

template <std::int64_t Bytes>
void overwrite(std::byte* to, const std::byte* from, std::int64_t count) {
  count == 1 ? std::memcpy(to, from, Bytes) : std::memcpy(to, from, count * Bytes);
}

inline Update update_for(Combination how, DType type) {
  using enum Combination;
  if (how == kReplace) {
    const std::int64_t bytes = bytes_of(type);
    return bytes == 1 ? overwrite<1> : bytes == 2 ? overwrite<2> : bytes == 4 ? overwrite<4> : overwrite<8>;
  }
  if (type == DType::kBool && how == kAdd) how = kMax;
  return with_number_type(type, [&]<typename T>(T) -> Update {
    if (how == kAdd) return update<kAdd, T>;
    if (how == kMultiply) return update<kMultiply, T>;
    return how == kMin ? update<kMin, T> : update<kMax, T>;
  });
}

inline TensorView copy_of_data(const RoutineCall& call) {
  const TensorView& data = call.inputs[0];
  const TensorView copy = call.outputs.allocate(0, data.dims);
  share_if_large(call.pool, std::ssize(data.bytes()), data.size() / 8, [&](std::int64_t begin, std::int64_t end) {
    std::copy(data.data + begin, data.data + end, copy.data + begin);
  });
  return copy;
}

}  // namespace tilewright::routines
