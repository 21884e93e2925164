// The few operations on whole tensors from which lowerings are composed. Each adds one stage, or none.
#pragma once

#include <functional>
#include <vector>

#include "frontend/onnx/node.h"
#include "frontend/operators/sizes.h"

namespace tilewright::frontend {

// Between the types that kernels compute with. See storage_types.h for the others.
Tensor converted(GraphBuilder& builder, const Tensor& x, DType type);

// Zero, false or the empty string.
Expr zero_of(const Node& node, DType type);

// Requires exactly this shape. `what` names the tensor.
void require_shape(const Node& node, const Tensor& x, const Shape& shape, std::string_view what);

// NumPy's broadcasting. No answer where constant extents conflict.
std::optional<Shape> broadcast_shapes(const Node& node, const Shape& a, const Shape& b);
// Of the tensors' shapes.
Shape broadcast_shape(const Node& node, const Tensors& tensors);
// Requires that `x` broadcasts to exactly this shape.
void require_broadcasts_to(const Node& node, const Tensor& x, const Shape& shape);
// Where a tensor of shape `from` is read for the element `indices` of its broadcast to `to`.
Exprs broadcast_indices(const Shape& from, const Shape& to, const Exprs& indices);
inline Expr broadcast_at(const Tensor& x, const Shape& to, const Exprs& indices) {
  return x(broadcast_indices(x.shape, to, indices));
}

// A formula of the operands' elements, with broadcasting.
Tensor mapped(const Node& node, const Tensor& x, const std::function<Expr(const Expr&)>& formula);
Tensor mapped(const Node& node, const Tensors& operands, const std::function<Expr(const Exprs&)>& formula);
Tensor combined(const Node& node, Op op, const Tensor& a, const Tensor& b);

// The caller makes sure that the element counts agree.
Tensor reshaped(const Node& node, const Tensor& x, const Shape& shape);
Tensor transposed(const Node& node, const Tensor& x, const std::vector<int>& order);
Tensor sliced(const Node& node, const Tensor& x, int axis, const Expr& start, const Expr& length);
Tensor concatenated(const Node& node, const Tensors& parts, int axis);

// One element of a reduction over some axes of a tensor.
struct ReductionSite {
  Exprs axes;  // To reduce over.
  Exprs at;    // The element of the tensor, in terms of `axes`.
  Exprs kept;  // The result's element, if the reduced axes are kept with an extent of 1.
  Expr count;  // Of the elements that are reduced.
};

using Reduction = std::function<Expr(const ReductionSite&)>;

// Reduced axes are dropped if `result_rank` is below the shape's, and else kept.
Tensor reduced(const Node& node, const Shape& shape, const AxisFlags& flags, int result_rank, const Reduction& element);
// These keep the axes.
Tensor reduced(const Node& node, Reducer reducer, const Tensor& x, const AxisFlags& flags);
Tensor mean_of(const Node& node, const Tensor& x, const AxisFlags& flags);

Tensor softmax(const Node& node, const Tensor& x, const AxisFlags& flags);
// NumPy's matmul.
Tensor matmul(const Node& node, const Tensor& a, const Tensor& b);

}  // namespace tilewright::frontend
