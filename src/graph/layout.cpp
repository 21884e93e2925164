#include "graph/layout.h"

#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

template <typename Index>
Index offset_in(const Layout& layout, const std::vector<Index>& indices, const std::vector<Index>& shape) {
  const auto inner = static_cast<std::size_t>(layout.inner_axis);
  const Index block = layout.block;
  Index offset = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i != inner) {
      offset = offset * shape[i] + indices[i];
    } else if (layout.block > 0) {
      offset = offset * floor_div(shape[i], block) + floor_div(indices[i], block);
    }
  }
  if (layout.inner_axis < 0) return offset;
  return layout.block > 0 ? offset * block + floor_mod(indices[inner], block) : offset * shape[inner] + indices[inner];
}

}  // namespace

Expr Layout::offset(const Exprs& indices, const Shape& shape) const { return offset_in(*this, indices, shape); }

std::int64_t Layout::offset(const Dims& indices, const Dims& dims) const { return offset_in(*this, indices, dims); }

std::string to_text(const Layout& layout) {
  if (layout.inner_axis < 0) return "plain";
  return layout.block > 0 ? concat("last", layout.inner_axis, "x", layout.block) : concat("last", layout.inner_axis);
}

}  // namespace tilewright
