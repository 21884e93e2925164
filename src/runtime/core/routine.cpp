#include "runtime/core/routine.h"

#include <algorithm>

namespace tilewright {

std::int64_t checked_bytes(DType type, std::span<const std::int64_t> dims) {
  // Far enough from overflow that sizes can be added up unchecked.
  constexpr std::int64_t kLimit = std::int64_t{1} << 42;
  if (std::ranges::any_of(dims, [](std::int64_t extent) { return extent < 0; })) {
    refuse("the shape ", dims, " has a negative extent");
  }
  if (std::ranges::contains(dims, 0)) return 0;
  std::int64_t bytes = bytes_of(type);
  for (const std::int64_t extent : dims) {
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kLimit) {
      throw RunError(message(name_of(type), dims, " is past the limit of 4 TiB for a tensor"),
                     RunFailure::kOutOfMemory);
    }
  }
  return bytes;
}

}  // namespace tilewright
