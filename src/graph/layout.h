// How a tensor's elements lie in memory. Kernels read and write any layout, so none needs a conversion step.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tilewright {

// Row-major, but for one axis that may be moved innermost: whole, or in blocks that divide its extent. No layout
// pads, so the element count is that of the shape.
struct Layout {
  int inner_axis = -1;     // Negative for plain row-major.
  std::int64_t block = 0;  // Zero for the whole axis.

  Expr offset(const Exprs& indices, const Shape& shape) const;
  std::int64_t offset(const Dims& indices, const Dims& dims) const;
  bool operator==(const Layout&) const = default;
};

// As "plain", "last1" or "last1x16".
std::string to_text(const Layout& layout);

}  // namespace tilewright
