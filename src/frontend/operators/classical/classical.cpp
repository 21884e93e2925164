// The small operators of ai.onnx.ml: mappers, encoders, scalers, normalisers and linear models.
#include "frontend/operators/calls.h"
#include "frontend/operators/classical/scores.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/text/strings.h"

namespace tilewright::frontend {
namespace {

constexpr DType kFloat = DType::kFloat32;

// The value that goes with each element's key, or else the one of `otherwise`.
Tensor looked_up(const Node& node, const Array& keys, const Array& values, const Array& otherwise) {
  if (keys.size() != values.size()) node.fail("it has ", keys.size(), " keys but ", values.size(), " values");
  if (otherwise.size() != 1 || otherwise.type() != values.type()) {
    node.fail("its default must be a single ", name_of(values.type()));
  }
  GraphBuilder& builder = node.builder();
  const Tensor table = concatenated(
      node, {builder.constant(values.reshaped({values.size()})), builder.constant(otherwise.reshaped({1}))}, 0);
  return node.apply("Gather", {table, positions_among(node, node.input(0), keys)});
}

Array default_of(const Node& node, DType type) {
  for (const char* name : {"default_string", "default_int64", "default_float"}) node.ignore(name);
  if (node.has_attribute("default_tensor")) return node.array("default_tensor");
  if (type == DType::kString) return list_array(Names{node.text("default_string", "_Unused")});
  const Array value(type, {1});
  is_float(type) ? value.set_real(0, node.real("default_float", -0.0F))
                 : value.set_integer(0, node.integer("default_int64", -1));
  return value;
}

// From strings to numbers or back, whichever the input calls for.
Tensor mapped_either_way(const Node& node, const Names& strings, const Dims& numbers) {
  if (node.input(0).type == DType::kString) {
    return looked_up(node, list_array(strings), list_array(numbers), default_of(node, DType::kInt64));
  }
  return looked_up(node, list_array(numbers), list_array(strings), default_of(node, DType::kString));
}

Array list_attribute(const Node& node, const std::string& stem) {
  if (node.has_attribute(stem + "_tensor")) return node.array(stem + "_tensor");
  if (node.has_attribute(stem + "_strings")) return list_array(node.texts(stem + "_strings"));
  if (node.has_attribute(stem + "_floats")) return list_array(node.reals(stem + "_floats"));
  return list_array(node.integers(stem + "_int64s"));
}

Tensor lower_label_encoder(const Node& node) {
  if (node.opset() < 2) {
    const Names classes = node.texts("classes_strings");
    Dims positions;
    while (positions.size() < classes.size()) positions.push_back(std::ssize(positions));
    return mapped_either_way(node, classes, positions);
  }
  const Array values = list_attribute(node, "values");
  return looked_up(node, list_attribute(node, "keys"), values, default_of(node, values.type()));
}

Tensor lower_one_hot_encoder(const Node& node) {
  const Tensor& x = node.input(0);
  const Array categories = list_attribute(node, "cats");
  const Tensor positions =
      positions_among(node, x.type == DType::kString ? x : converted(node.builder(), x, DType::kInt64), categories);
  if (!node.flag("zeros", true)) {
    const Tensor last = reduced(node, Reducer::kMax, positions, axis_range(0, x.rank(), x.rank()));
    node.require(only_element(node, last) < categories.size(), "a value is in none of its categories");
  }
  return node.compute(joined(x.shape, {categories.size()}),
                      [&](const Exprs& i) { return cast(kFloat, eq(positions(part(i, 0, x.rank())), i.back())); });
}

// An attribute that has one value, or one for each feature.
Tensor per_feature(const Node& node, const Array& values) {
  const Tensor list = node.builder().constant(values);
  require_broadcasts_to(node, list, node.input(0).shape);
  return list;
}

Tensor lower_scaler(const Node& node) {
  const Tensors operands{node.input(0), per_feature(node, list_array(node.reals("offset"))),
                         per_feature(node, list_array(node.reals("scale")))};
  const DType type = operands[0].type == DType::kFloat64 ? DType::kFloat64 : kFloat;
  return mapped(node, operands,
                [&](const Exprs& v) { return cast(kFloat, (cast(type, v[0]) - cast(type, v[1])) * cast(type, v[2])); });
}

Tensor lower_imputer(const Node& node) {
  const Tensor& x = node.input(0);
  for (const char* name : {"replaced_value_float", "replaced_value_int64"}) node.ignore(name);
  const Expr missing = cast(x.type, is_float(x.type) ? Expr(node.real("replaced_value_float", 0))
                                                     : Expr(node.integer("replaced_value_int64", 0)));
  return mapped(node, Tensors{x, per_feature(node, list_attribute(node, "imputed_value"))}, [&](const Exprs& v) {
    return select(ne(missing, missing).is(1) ? ne(v[0], v[0]) : eq(v[0], missing), cast(x.type, v[1]), v[0]);
  });
}

Tensor lower_normalizer(const Node& node) {
  const Tensor x = converted(node.builder(), node.input_of_rank(0, 1, 2), kFloat);
  const std::string norm = node.choice("norm", {"MAX", "L1", "L2"});
  const Tensor sizes =
      reduced(node, x.shape, axis_range(x.rank() - 1, x.rank(), x.rank()), x.rank(), [&](const ReductionSite& site) {
        if (norm == "MAX") return reduce(Reducer::kMax, site.axes, x(site.at));
        return norm == "L1" ? sum(site.axes, abs(x(site.at))) : sqrt(sum(site.axes, x(site.at) * x(site.at)));
      });
  return mapped(node, Tensors{x, sizes}, [](const Exprs& v) { return select(eq(v[1], 0), v[0], v[0] / v[1]); });
}

Tensor lower_feature_extractor(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 1, Node::kAnyRank);
  const Tensor& indices = node.input(1);
  const Tensor rows = x.rank() == 1 ? reshaped(node, x, {1, x.extent(0)}) : x;
  return node.apply("Gather", {rows, reshaped(node, indices, {product(indices.shape)})}, {{"axis", -1}});
}

Tensor lower_feature_vectorizer(const Node& node) {
  const Dims widths = node.integers("inputdimensions");
  if (std::ssize(widths) != node.input_count())
    node.fail("the attribute 'inputdimensions' needs a value for each input");
  Tensors parts;
  for (const Tensor& input : node.inputs()) {
    const Tensor x = examples_of(node, input);
    parts.push_back(node.compute({x.extent(0), size_of(node, widths[parts.size()])},
                                 [&](const Exprs& i) { return select(i[1] < x.extent(1), x(i), 0); }));
  }
  return concatenated(node, parts, 1);
}

Tensor linear_scores(const Node& node, std::int64_t count) {
  const Tensor x = examples_of(node, node.input_of_rank(0, 1, 2));
  const Array coefficients = list_array(node.reals("coefficients"));
  if (count < 1 || coefficients.size() % count != 0)
    node.fail("its ", coefficients.size(), " coefficients do not make ", count, " rows");
  Values operands{x, node.builder().constant(coefficients.reshaped({count, coefficients.size() / count}))};
  if (node.has_attribute("intercepts"))
    operands.emplace_back(node.builder().constant(list_array(node.reals("intercepts"))));
  return node.apply("Gemm", operands, {{"transB", 1}});
}

Values lower_linear_classifier(const Node& node) {
  node.ignore("multi_class");  // It says how the model was trained.
  const Tensor labels = class_labels(node, "classlabels_ints");
  const std::string transform = post_transform_of(node);
  const Tensor scores = linear_scores(node, node.has_attribute("intercepts") ? std::ssize(node.reals("intercepts"))
                                                                             : labels.extent(0).as_integer().value());
  if (!scores.extent(1).is(1) || !labels.extent(0).is(2)) {
    return Tensors{best_labels(node, labels, scores), post_transformed(node, scores, transform)};
  }
  // One score decides between two classes.
  const Tensor chosen = node.compute(
      {scores.extent(0)}, [&](const Exprs& i) { return select(scores({i[0], 0}) > 0, labels({1}), labels({0})); });
  const Tensor both = with_opposite_class(node, scores, transform == "NONE" || transform == "PROBIT");
  return Tensors{chosen, post_transformed(node, both, transform)};
}

}  // namespace

void add_classical_operators(OperatorTable& table) {
  const auto add = [&](std::string op_type, Lowering lower) {
    table.add_to_domain("ai.onnx.ml", std::move(op_type), std::move(lower), Halves::kKept);
  };
  add("ArrayFeatureExtractor", lower_feature_extractor);
  add("Binarizer", [](const Node& node) {
    return mapped(node, node.input(0), [&](const Expr& x) {
      return cast(x.type(), cast(is_float(x.type()) ? x.type() : kFloat, x) > node.real("threshold", 0));
    });
  });
  add("CategoryMapper", [](const Node& node) {
    return mapped_either_way(node, node.texts("cats_strings"), node.integers("cats_int64s"));
  });
  add("FeatureVectorizer", lower_feature_vectorizer);
  add("Imputer", lower_imputer);
  add("LabelEncoder", lower_label_encoder);
  add("LinearClassifier", lower_linear_classifier);
  add("LinearRegressor", [](const Node& node) {
    return post_transformed(node, linear_scores(node, node.integer("targets", 1)), post_transform_of(node));
  });
  add("Normalizer", lower_normalizer);
  add("OneHotEncoder", lower_one_hot_encoder);
  add("Scaler", lower_scaler);
}

}  // namespace tilewright::frontend
