// What the routines share for walking over tensors.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "runtime/core/routine.h"

namespace tilewright::routines {

inline std::int64_t count_of(std::span<const std::int64_t> dims) { return TensorView{.dims = dims}.size(); }

// A tensor as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(std::span<const std::int64_t> dims, std::int64_t axis)
      : outer(count_of(dims.first(axis))), length(dims[axis]), inner(count_of(dims.subspan(axis + 1))) {}

  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

// An index that may count from the back, counted from the front.
inline std::int64_t position_in(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) refuse("the index ", index, " is out of range for an extent of ", extent);
  return index < 0 ? index + extent : index;
}

// Calls `visit(T{})` with the C++ type of the elements. A bool is a byte.
template <typename Visit>
auto with_number_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(std::int8_t{});
    case DType::kInt16:
      return visit(std::int16_t{});
    case DType::kInt32:
      return visit(std::int32_t{});
    case DType::kInt64:
      return visit(std::int64_t{});
    case DType::kBool:
    case DType::kUInt8:
      return visit(std::uint8_t{});
    case DType::kUInt16:
      return visit(std::uint16_t{});
    case DType::kUInt32:
      return visit(std::uint32_t{});
    case DType::kUInt64:
      return visit(std::uint64_t{});
    default:
      refuse("it cannot compute with ", name_of(type));
  }
}

// Calls `body(begin, end)` over the items, on several threads if they touch enough elements to pay for that.
template <typename Body>
void share_if_large(ThreadPool& pool, std::int64_t items, std::int64_t elements, const Body& body) {
  constexpr std::int64_t kLarge = 1 << 15;
  if (items > 1 && elements >= kLarge) {
    pool.for_ranges(items, body);
  } else {
    body(0, items);
  }
}

}  // namespace tilewright::routines
