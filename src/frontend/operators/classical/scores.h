// What the classifiers and regressors of ai.onnx.ml share: their input, their labels and the transforms of their
// scores.
#pragma once

#include <string>
#include <string_view>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// As float32 [example, feature]. A vector is one example.
Tensor examples_of(const Node& node, const Tensor& x);

// The constant list in 'classlabels_strings', or else in the attribute of integers, whose name varies.
Tensor class_labels(const Node& node, std::string_view integers_attribute);
// The label of each example's highest score, given [example, class]. Ties go to the first.
Tensor best_labels(const Node& node, const Tensor& labels, const Tensor& scores);
// From the second class's score as [example, 1], those of both. The first's is 1 minus a probability, or else negated.
Tensor with_opposite_class(const Node& node, const Tensor& scores, bool is_probability);

// The attribute 'post_transform': NONE, SOFTMAX, LOGISTIC, SOFTMAX_ZERO or PROBIT.
std::string post_transform_of(const Node& node);
// `scores` is [example, class], of any float type.
Tensor post_transformed(const Node& node, const Tensor& scores, std::string_view transform);

}  // namespace tilewright::frontend
