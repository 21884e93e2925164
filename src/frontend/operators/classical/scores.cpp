#include "frontend/operators/classical/scores.h"

#include <numbers>

#include "frontend/operators/calls.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// The normal distribution's quantile, by Winitzki's approximation of erfinv. It is off by up to 0.2%, but ONNX's
// reference and ONNX Runtime both use it, so it is what models expect.
Expr probit(const Expr& probability) {
  constexpr double kA = 0.147;
  const Expr x = probability * 2 - 1;
  const Expr logarithm = math(MathFunction::kLog1p, -x * x);
  const Expr b = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  const Expr c = logarithm * (-1 / kA);
  const Expr root = sqrt(b * b + c);
  // Both are root - b. The first avoids the cancellation near a probability of 0.5.
  const Expr size = sqrt(select(b > 0, c / (root + b), root - b) * 2);
  return select(x < 0, -size, size);
}

// A score of zero stays zero, and takes no share from the others.
Tensor softmax_of_nonzeros(const Node& node, const Tensor& scores) {
  constexpr double kLargestZero = 1e-7;
  const AxisFlags classes{false, true};
  const Tensor powers = mapped(node, Tensors{scores, reduced(node, Reducer::kMax, scores, classes)},
                               [](const Exprs& v) { return select(abs(v[0]) <= kLargestZero, 0, exp(v[0] - v[1])); });
  return combined(node, Op::kDiv, powers, reduced(node, Reducer::kSum, powers, classes));
}

}  // namespace

Tensor examples_of(const Node& node, const Tensor& x) {
  if (x.rank() == 0) node.fail("its input must not be a scalar");
  const Shape shape = x.rank() == 1 ? Shape{1, x.extent(0)} : Shape{x.extent(0), product(part(x.shape, 1))};
  return reshaped(node, converted(node.builder(), x, DType::kFloat32), shape);
}

Tensor class_labels(const Node& node, std::string_view integers_attribute) {
  const Names strings = node.texts("classlabels_strings");
  const Dims integers = node.integers(integers_attribute);
  if (strings.empty() == integers.empty()) {
    node.fail("it needs labels in exactly one of the attributes 'classlabels_strings' and '", integers_attribute, "'");
  }
  return node.builder().constant(strings.empty() ? list_array(integers) : list_array(strings));
}

Tensor best_labels(const Node& node, const Tensor& labels, const Tensor& scores) {
  require_shape(node, labels, {scores.extent(1)}, "the list of labels");
  return node.apply("Gather", {labels, node.apply("ArgMax", scores, {{"axis", 1}, {"keepdims", 0}})});
}

Tensor with_opposite_class(const Node& node, const Tensor& scores, bool is_probability) {
  return node.compute({scores.extent(0), 2}, [&](const Exprs& i) {
    return select(eq(i[1], 0), (is_probability ? 1 : 0) - scores({i[0], 0}), scores({i[0], 0}));
  });
}

std::string post_transform_of(const Node& node) {
  return node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Tensor post_transformed(const Node& node, const Tensor& scores, std::string_view transform) {
  if (transform == "SOFTMAX") return softmax(node, scores, {false, true});
  if (transform == "LOGISTIC") return mapped(node, scores, sigmoid);
  if (transform == "SOFTMAX_ZERO") return softmax_of_nonzeros(node, scores);
  if (transform == "PROBIT") return mapped(node, scores, probit);
  check(transform == "NONE", "the transform is one that ai.onnx.ml defines");
  return scores;
}

}  // namespace tilewright::frontend
