#include "ir/stage.h"

#include <ranges>

#include "ir/rewrite.h"
#include "support/error.h"

namespace tilewright {

Expr Stage::at(const Exprs& indices) const {
  check(indices.size() == shape.size(), "a stage takes one index for each axis");
  Bindings bindings;
  for (std::size_t position = 0; position < indices.size(); ++position) {
    bindings.emplace(axis_name(position), indices[position]);
  }
  return substitute(body, bindings);
}

std::string axis_name(std::size_t position) { return "i" + std::to_string(position); }

Exprs axes_of(const Shape& shape) {
  Exprs axes;
  for (const Expr& extent : shape) axes.push_back(extent.is(1) ? Expr(0) : axis(axis_name(axes.size()), extent));
  return axes;
}

Shape extents_of(const Exprs& axes) { return {std::from_range, axes | std::views::transform(extent_of)}; }

Stage stage_over(const Exprs& axes, const Expr& value) {
  const Shape shape = extents_of(axes);
  const Exprs own = axes_of(shape);
  Bindings renamed;
  for (std::size_t i = 0; i < axes.size(); ++i) renamed.emplace(axes[i]->name, own[i]);
  return {shape, substitute(value, renamed)};
}

Expr with_standard_reduction_axes(const Expr& body) {
  const Exprs reductions = collect(body, Op::kReduce);
  if (reductions.empty()) return body;
  check(reductions.size() == 1, "a stage holds one reduction");
  Bindings renamed;
  for (std::size_t i = 1; i < reductions[0]->operands.size(); ++i) {
    const Expr& old = reductions[0][i];
    renamed.emplace(old->name, axis("r" + std::to_string(i - 1), extent_of(old)));
  }
  return substitute(body, renamed);
}

Expr flatten_index(const Exprs& indices, const Shape& shape) {
  check(indices.size() == shape.size(), "a tensor takes one index for each axis");
  Expr position = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) position = position * shape[i] + indices[i];
  return position;
}

Exprs unflatten_index(const Expr& position, const Shape& shape) {
  Exprs indices(shape.size());
  std::size_t outermost = 0;
  while (outermost < shape.size() && shape[outermost].is(1)) ++outermost;
  Expr stride = 1;
  for (std::size_t i = shape.size(); i-- > outermost;) {
    const Expr steps = floor_div(position, stride);
    indices[i] = i == outermost ? steps : floor_mod(steps, shape[i]);
    stride = stride * shape[i];
  }
  return indices;
}

}  // namespace tilewright
