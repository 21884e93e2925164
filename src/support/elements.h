#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "support/array.h"

namespace tilewright {

// Between arrays of one type, by row-major positions.
inline void copy_elements(const Array& from, std::int64_t first, const Array& to, std::int64_t place,
                          std::int64_t count) {
  if (from.type() == DType::kString) {
    std::copy_n(from.elements<std::string>().begin() + first, count, to.elements<std::string>().begin() + place);
  } else {
    const std::int64_t width = bytes_of(from.type());
    std::copy_n(from.bytes().begin() + first * width, count * width, to.bytes().begin() + place * width);
  }
}

}  // namespace tilewright
