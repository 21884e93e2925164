// The random operators, as formulas of uniform numbers.
#include <bit>
#include <numbers>
#include <utility>

#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "runtime/routines/draws.h"

namespace tilewright::frontend {
namespace {

// In [0, 1), and precise enough to make numbers of the given type.
Tensor uniform(const Node& node, const Shape& shape, DType type) {
  const Seeding seeding = node.has_attribute("seed") ? Seeding::kGiven : Seeding::kFresh;
  return call_at_run_time(node, "random_uniform", {shape_tensor(node, shape)},
                          {std::bit_cast<std::uint32_t>(node.real("seed", 0)), std::to_underlying(seeding)},
                          {{type == DType::kFloat64 ? type : DType::kFloat32, shape}})[0];
}

TensorType result_type(const Node& node) {
  const bool is_like_input = node.input_count() > 0;
  const DType type = node.element_type("dtype", is_like_input ? node.input(0).type : DType::kFloat32);
  if (!is_float(type)) node.fail("its result must have a float type, not ", name_of(type));
  if (is_like_input) return {type, node.input(0).shape};
  const Dims dims = node.integers("shape");
  return {type, shape_of(node, Exprs(dims.begin(), dims.end()))};
}

Tensor lower_random_uniform(const Node& node) {
  const TensorType result = result_type(node);
  const float low = node.real("low", 0);
  const float high = node.real("high", 1);
  return mapped(node, uniform(node, result.shape, result.element),
                [&](const Expr& u) { return cast(result.element, u * (high - low) + low); });
}

// The Box-Muller transform.
Tensor lower_random_normal(const Node& node) {
  const TensorType result = result_type(node);
  const Tensor u = uniform(node, joined({2}, result.shape), result.element);
  return node.compute(result.shape, [&](const Exprs& i) {
    const Expr radius = sqrt(math(MathFunction::kLog, 1 - u(joined({0}, i))) * -2);
    const Expr normal = radius * math(MathFunction::kCos, u(joined({1}, i)) * (2 * std::numbers::pi));
    return cast(result.element, normal * node.real("scale", 1) + node.real("mean", 0));
  });
}

Tensor lower_bernoulli(const Node& node) {
  const DType type = node.element_type("dtype", node.input(0).type);
  const Tensor chances = node.widened(node.input(0));
  const Tensor hits = combined(node, Op::kLt, uniform(node, chances.shape, chances.type), chances);
  return node.apply("Cast", hits, {{"to", static_cast<int>(type)}});
}

Tensor lower_multinomial(const Node& node) {
  const Tensor& logits = node.input_of_rank(0, 2);
  const Expr& classes = logits.extent(1);
  const DType type = node.element_type("dtype", DType::kInt32);
  if (type != DType::kInt32 && type != DType::kInt64) node.fail("the attribute 'dtype' must be int32 or int64");
  node.require(0 < classes, "there is no class to draw from ", logits);
  const Tensor totals =
      node.apply("CumSum", {softmax(node, logits, {false, true}), scalar_tensor(node, DType::kInt64, 1)});
  const Tensor u = uniform(node, {logits.extent(0), size_of(node, node.integer("sample_size", 1))}, logits.type);
  return node.compute(u.shape, [&](const Exprs& i) {
    const Expr passed = axis("r0", max(classes - 1, 0));
    return sum({passed}, cast(type, totals({i[0], passed}) <= u(i) * totals({i[0], classes - 1})));
  });
}

}  // namespace

void add_random_operators(OperatorTable& table) {
  table.add("Bernoulli", lower_bernoulli, Halves::kKept);
  table.add("Multinomial", lower_multinomial);
  table.add("RandomNormal", lower_random_normal);
  table.add("RandomNormalLike", lower_random_normal, Halves::kKept);
  table.add("RandomUniform", lower_random_uniform);
  table.add("RandomUniformLike", lower_random_uniform, Halves::kKept);
}

}  // namespace tilewright::frontend
