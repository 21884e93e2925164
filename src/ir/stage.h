// Tensor expressions: a stage says what each element of a tensor is, and nothing about loops.
#pragma once

#include <string>

#include "ir/expr.h"

namespace tilewright {

using Shape = Exprs;

struct TensorType {
  DType element = DType::kFloat32;
  Shape shape;
  bool operator==(const TensorType&) const = default;
};

// The body is written over `axes_of(shape)`. It holds at most one distinct reduction, whose axes are r0, r1, ...
struct Stage {
  Shape shape;
  Expr body;

  TensorType type() const { return {body.type(), shape}; }
  // The body at other indices.
  Expr at(const Exprs& indices) const;
};

// The axes i0, i1, ... of a shape. An extent of 1 gives the constant 0 instead.
Exprs axes_of(const Shape& shape);
std::string axis_name(std::size_t position);
Shape extents_of(const Exprs& axes);

// The stage whose axes stand for `axes`, in that order.
Stage stage_over(const Exprs& axes, const Expr& value);

// Gives the axes of the body's reduction their standard names.
Expr with_standard_reduction_axes(const Expr& body);

// Row-major position, and back.
Expr flatten_index(const Exprs& indices, const Shape& shape);
Exprs unflatten_index(const Expr& position, const Shape& shape);

// As "float32[1,3,height,width]".
std::ostream& operator<<(std::ostream& out, const TensorType& type);

}  // namespace tilewright
