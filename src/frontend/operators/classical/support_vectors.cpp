// Support vector machines, with their parameters laid out as libsvm does.
//
// A classifier has one machine for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ... A positive
// margin is a vote for the first of the pair.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/limits.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/classical/distances.h"
#include "frontend/operators/classical/scores.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Tensor constant_list(const Node& node, const auto& values) { return node.builder().constant(list_array(values)); }

// The attribute's first `count` numbers. Converters may write more than a machine uses.
std::vector<float> leading_reals(const Node& node, std::string_view name, std::int64_t count) {
  std::vector<float> values = node.reals(name);
  if (std::ssize(values) < count) {
    node.fail("the attribute '", name, "' needs ", count, " numbers, but has ", values.size());
  }
  values.resize(count);
  return values;
}

Tensor attribute_matrix(const Node& node, std::string_view name, std::int64_t rows) {
  const Array values = list_array(node.reals(name));
  if (values.size() == 0 || values.size() % rows != 0) {
    node.fail("the ", values.size(), " numbers of the attribute '", name, "' do not make ", rows, " rows");
  }
  return node.builder().constant(values.reshaped({rows, values.size() / rows}));
}

Tensor dot_products(const Node& node, const Tensor& a, const Tensor& b) {
  return matmul(node, a, transposed(node, b, {1, 0}));
}

// Small whole powers are products, which are faster and more exact.
Expr raised(const Expr& base, float degree) {
  constexpr float kMostFactors = 8;
  if (degree < 1 || degree > kMostFactors || degree != std::floor(degree)) {
    return math(MathFunction::kPow, base, degree);
  }
  return degree == 1 ? base : raised(base, degree - 1) * base;
}

// The kernel function of each example and each support vector.
Tensor kernel_matrix(const Node& node, const Tensor& x, std::int64_t vector_count) {
  const Tensor vectors = attribute_matrix(node, "support_vectors", vector_count);
  const std::string kernel = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::vector<float> parameters =
      node.reals("kernel_params").empty() ? std::vector<float>(3) : leading_reals(node, "kernel_params", 3);
  const float gamma = parameters[0];
  if (kernel == "RBF") {
    return mapped(node, squared_distances(node, x, vectors), [&](const Expr& square) { return exp(square * -gamma); });
  }
  Tensor products = dot_products(node, x, vectors);
  if (kernel == "LINEAR") return products;
  return mapped(node, products, [&](const Expr& product) {
    const Expr shifted = product * gamma + parameters[1];
    return kernel == "POLY" ? raised(shifted, parameters[2]) : tanh(shifted);
  });
}

// Each row of coefficients times each row of `x`, plus the one intercept.
Tensor weighted_sums(const Node& node, const Tensor& x, std::int64_t rows) {
  const float intercept = leading_reals(node, "rho", 1)[0];
  return mapped(node, dot_products(node, x, attribute_matrix(node, "coefficients", rows)),
                [&](const Expr& total) { return total + intercept; });
}

// Without support vectors, the coefficients weigh the features themselves.
Tensor linear_margins(const Node& node, const Tensor& x, std::int64_t rows) {
  for (const char* name : {"kernel_type", "kernel_params", "support_vectors"}) node.ignore(name);
  return weighted_sums(node, x, rows);
}

// What the vectors of each class add to its margin against each other class, as [class, example, other class]. The
// classes are padded to one number of vectors, so that this is one batched product.
Tensor margin_parts(const Node& node, const Tensor& kernels, const Dims& counts) {
  const std::int64_t classes = std::ssize(counts);
  const std::int64_t total = kernels.extent(1).as_integer().value();
  const std::int64_t most = std::ranges::max(counts);
  const std::vector<float> coefficients = leading_reals(node, "coefficients", (classes - 1) * total);
  const Dims dims{classes, most, classes - 1};
  check_tensor_size("its table of coefficients", DType::kFloat32, dims);
  std::vector<float> padded(classes * most * (classes - 1));
  Dims starts{0};
  for (std::int64_t own = 0; own < classes; ++own) {
    for (std::int64_t vector = 0; vector < counts[own]; ++vector) {
      for (std::int64_t other = 0; other < classes - 1; ++other) {
        padded[(own * most + vector) * (classes - 1) + other] = coefficients[other * total + starts[own] + vector];
      }
    }
    starts.push_back(starts[own] + counts[own]);
  }
  const Tensor firsts = constant_list(node, starts);
  const Tensor by_class = node.compute({classes, kernels.extent(0), most}, [&](const Exprs& i) {
    return kernels({i[1], checked_index(min(firsts({i[0]}) + i[2], total - 1), total)});
  });
  return matmul(node, by_class, node.builder().constant(list_array(padded).reshaped(dims)));
}

// As [example, pair].
Tensor pair_margins(const Node& node, const Tensor& kernels, const Dims& counts) {
  const std::int64_t classes = std::ssize(counts);
  if (classes == 2) return weighted_sums(node, kernels, 1);
  const Tensor intercepts = constant_list(node, leading_reals(node, "rho", classes * (classes - 1) / 2));
  Dims firsts;
  Dims seconds;
  for (std::int64_t first = 0; first < classes; ++first) {
    for (std::int64_t second = first + 1; second < classes; ++second) {
      firsts.push_back(first);
      seconds.push_back(second);
    }
  }
  const Tensor first_of = constant_list(node, firsts);
  const Tensor second_of = constant_list(node, seconds);
  const Tensor parts = margin_parts(node, kernels, counts);
  return node.compute({kernels.extent(0), intercepts.extent(0)}, [&](const Exprs& i) {
    // A class is left out of its own list of other classes, so the later ones move down by one.
    const Expr first = checked_index(first_of({i[1]}), classes - 1);
    const Expr before_second = checked_index(second_of({i[1]}) - 1, classes - 1);
    return parts({first, i[0], before_second}) + parts({before_second + 1, i[0], first}) + intercepts({i[1]});
  });
}

// How many pairs each class wins, as [example, class].
Tensor votes(const Node& node, const Tensor& margins, std::int64_t classes) {
  return node.compute({margins.extent(0), classes}, [&](const Exprs& i) {
    const Expr other = axis("r0", classes - 1);
    const Expr is_first = i[1] <= other;
    const Expr first = min(i[1], other);
    const Expr second = max(i[1], other + 1);
    const Expr pair = floor_div(first * (2 * classes - 3 - first), 2) + second - 1;
    const Expr first_wins = margins({i[0], checked_index(pair, margins.extent(1))}) > 0;
    return sum({other}, cast(DType::kInt32, eq(first_wins, is_first)));
  });
}

// Platt scaling gives the probability of the first class of each pair, and pairwise coupling reconciles them.
Tensor probabilities(const Node& node, const Tensor& margins, std::int64_t classes) {
  constexpr float kLeast = 1e-7F;
  const std::int64_t pairs = margins.extent(1).as_integer().value();
  const Tensors operands{margins, constant_list(node, leading_reals(node, "prob_a", pairs)),
                         constant_list(node, leading_reals(node, "prob_b", pairs))};
  const Tensor pairwise =
      mapped(node, operands, [&](const Exprs& v) { return clamp(sigmoid(-(v[0] * v[1] + v[2])), kLeast, 1 - kLeast); });
  return called(node, "couple_pairs", {pairwise}, {classes}, {{DType::kFloat32, {margins.extent(0), classes}}})[0];
}

// One machine for each class, as liblinear trains them.
Values lower_linear_classifier(const Node& node, const Tensor& x, const Tensor& labels) {
  const Tensor scores = linear_margins(node, x, labels.extent(0).as_integer().value());
  Tensor chosen = best_labels(node, labels, scores);
  node.ignore("prob_b");
  if (node.reals("prob_a").empty() && labels.extent(0).is(2)) {
    // ONNX's reference and ONNX Runtime both give the second label whenever either score passes a threshold.
    const bool is_share = std::ranges::all_of(node.reals("coefficients"), [](float weight) { return weight >= 0; });
    chosen = node.compute(chosen.shape, [&](const Exprs& i) {
      const Expr best = max(scores({i[0], 0}), scores({i[0], 1}));
      return select(is_share ? best >= 0.5F : best > 0, labels({1}), chosen(i));
    });
  }
  return Tensors{chosen, post_transformed(node, scores, post_transform_of(node))};
}

Values lower_classifier(const Node& node) {
  const Tensor x = examples_of(node, node.input_of_rank(0, 1, 2));
  const Tensor labels = class_labels(node, "classlabels_ints");
  const Dims counts = node.integers("vectors_per_class");
  const std::int64_t most_vectors = std::ssize(node.reals("coefficients"));
  std::int64_t vector_count = 0;
  for (const std::int64_t count : counts) {
    if (count < 0 || count > most_vectors) node.fail("the attribute 'vectors_per_class' has the count ", count);
    vector_count += count;
  }
  if (vector_count == 0) return lower_linear_classifier(node, x, labels);

  const std::int64_t classes = std::ssize(counts);
  if (classes < 2) node.fail("it needs at least two classes");
  const Tensor margins = pair_margins(node, kernel_matrix(node, x, vector_count), counts);
  const std::string transform = post_transform_of(node);
  const bool has_probabilities = !node.reals("prob_a").empty() || !node.reals("prob_b").empty();
  const Tensor scores = has_probabilities ? probabilities(node, margins, classes)
                        : classes == 2    ? with_opposite_class(node, margins, transform == "PROBIT")
                                          : margins;
  return Tensors{best_labels(node, labels, votes(node, margins, classes)), post_transformed(node, scores, transform)};
}

Tensor lower_regressor(const Node& node) {
  const Tensor x = examples_of(node, node.input_of_rank(0, 1, 2));
  const std::int64_t vector_count = node.integer("n_supports", 0);
  Tensor y =
      vector_count > 0 ? weighted_sums(node, kernel_matrix(node, x, vector_count), 1) : linear_margins(node, x, 1);
  if (node.flag("one_class")) y = mapped(node, y, [](const Expr& margin) { return select(margin > 0, 1.0F, -1.0F); });
  return post_transformed(node, y, post_transform_of(node));
}

}  // namespace

void add_support_vector_operators(OperatorTable& table) {
  table.add_to_domain("ai.onnx.ml", "SVMClassifier", lower_classifier, Halves::kKept);
  table.add_to_domain("ai.onnx.ml", "SVMRegressor", lower_regressor, Halves::kKept);
}

}  // namespace tilewright::frontend
