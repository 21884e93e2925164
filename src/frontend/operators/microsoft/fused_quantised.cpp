// The operators that ONNX Runtime's quantiser leaves in a model.
#include <algorithm>
#include <numeric>

#include "frontend/operators/calls.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// The inputs `input`, `input + 1` and `input + 2`: a tensor, its scale and its zero point.
Quantised quantised_input(const Node& node, int input) {
  return {node.input(input), node.input(input + 1), node.value(input + 2)};
}

Tensor dequantised(const Node& node, int input) {
  const Quantised x = quantised_input(node, input);
  return node.apply("DequantizeLinear", {x.values, x.scale, x.zero_point});
}

// With no zero point, the result has the type `otherwise`.
Tensor requantised(const Node& node, const Tensor& y, int scale_input, DType otherwise) {
  const Tensor zero_point =
      node.has_input(scale_input + 1) ? node.input(scale_input + 1) : scalar_tensor(node, otherwise, 0);
  return node.apply("QuantizeLinear", {y, node.input(scale_input), zero_point});
}

using FloatOperator = std::function<Tensor(const Node&, const Tensor&)>;

Lowering on_dequantised(const FloatOperator& compute) {
  return
      [=](const Node& node) { return requantised(node, compute(node, dequantised(node, 0)), 3, node.input(0).type); };
}

Lowering on_dequantised_pair(const std::string& op_type) {
  return [=](const Node& node) {
    return requantised(node, node.apply(op_type, {dequantised(node, 0), dequantised(node, 3)}), 6, node.input(0).type);
  };
}

Tensor pooled(const Node& node, const std::string& op_type, const Tensor& x, const Attributes& attributes) {
  if (!node.flag("channels_last") || x.rank() < 3) return node.apply(op_type, x, attributes);
  std::vector<int> to_first(x.rank());
  std::iota(to_first.begin(), to_first.end(), 0);
  std::vector<int> to_last = to_first;
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  return transposed(node, node.apply(op_type, transposed(node, x, to_first), attributes), to_last);
}

Tensor average_pool(const Node& node, const Tensor& x) {
  Attributes attributes{{"auto_pad", node.text("auto_pad", "NOTSET")},
                        {"ceil_mode", node.integer("ceil_mode", 0)},
                        {"count_include_pad", node.integer("count_include_pad", 0)}};
  for (const char* name : {"kernel_shape", "pads", "strides"}) {
    if (node.has_attribute(name)) attributes.emplace(name, node.integers(name));
  }
  return pooled(node, "AveragePool", x, attributes);
}

Tensor softmax_at_opset(const Node& node, const Tensor& x) {
  const int axis = node.axis("axis", x.rank(), -1);
  return softmax(node, x, axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1, x.rank()));
}

Tensor lower_concat(const Node& node) {
  Values parts;
  for (int input = 2; input < node.input_count(); input += 3) parts.emplace_back(dequantised(node, input));
  return requantised(node, node.apply("Concat", parts, {{"axis", node.integer("axis")}}), 0, node.input(2).type);
}

Tensor lower_where(const Node& node) {
  const Tensor y = node.apply("Where", {node.input(0), dequantised(node, 1), dequantised(node, 4)});
  return requantised(node, y, 7, node.input(1).type);
}

Tensor integer_product(const Node& node, const Quantised& a, const Quantised& b) {
  return node.apply("MatMulInteger", {a.values, b.values, a.zero_point, b.zero_point});
}

Tensor scaled(const Node& node, const Tensor& total, const Quantised& a, const Quantised& b) {
  const Tensor scale = node.apply("Mul", {a.scale, b.scale});
  return node.apply("Mul", {converted(node.builder(), total, DType::kFloat32), scale});
}

Tensor lower_gemm(const Node& node) {
  const auto operand = [&](int input, std::string_view is_transposed) {
    Quantised x = quantised_input(node, input);
    if (node.flag(is_transposed)) x.values = transposed(node, node.input_of_rank(input, 2), {1, 0});
    return x;
  };
  Quantised a = operand(0, "transA");
  const Quantised b = operand(3, "transB");
  a.scale = node.apply("Mul", {a.scale, scalar_tensor(node, DType::kFloat32, node.real("alpha", 1))});
  const Tensor y = scaled(node, plus_input(node, integer_product(node, a, b), 6), a, b);
  return node.has_input(7) ? requantised(node, y, 7, a.values.type) : y;
}

Tensor lower_dynamic_matmul(const Node& node) {
  const Values a = node.call("DynamicQuantizeLinear", node.input(0), {}, 3);
  const Tensor y =
      quantised_product(node, {std::get<Tensor>(a[0]), std::get<Tensor>(a[1]), a[2]}, quantised_input(node, 1));
  return plus_input(node, y, 4);
}

Tensor lower_integer_matmul(const Node& node) {
  const Tensor y = quantised_product(node, {node.input(0), node.input(2), node.value(4)},
                                     {node.input(1), node.input(3), node.value(5)});
  return plus_input(node, y, 6);
}

}  // namespace

Tensor quantised_product(const Node& node, const Quantised& a, const Quantised& b) {
  return scaled(node, integer_product(node, a, b), a, b);
}

void add_fused_quantised_operators(OperatorTable& table) {
  const auto add = [&](std::string op_type, Lowering lower) {
    table.add_to_domain(kMicrosoftDomain, std::move(op_type), std::move(lower));
  };
  for (const char* op_type : {"DequantizeLinear", "QuantizeLinear"}) {
    add(op_type,
        [=](const Node& node) { return node.apply(op_type, node.values(), {{"axis", node.integer("axis", 1)}}); });
  }
  add("DynamicQuantizeMatMul", lower_dynamic_matmul);
  add("MatMulIntegerToFloat", lower_integer_matmul);
  add("QGemm", lower_gemm);

  add("QLinearAdd", on_dequantised_pair("Add"));
  add("QLinearMul", on_dequantised_pair("Mul"));
  add("QLinearConcat", lower_concat);
  add("QLinearWhere", lower_where);
  add("QLinearAveragePool", on_dequantised(average_pool));
  add("QLinearGlobalAveragePool",
      on_dequantised([](const Node& node, const Tensor& x) { return pooled(node, "GlobalAveragePool", x, {}); }));
  add("QLinearLeakyRelu", on_dequantised([](const Node& node, const Tensor& x) {
        return node.apply("LeakyRelu", x, {{"alpha", node.real("alpha", 0.01F)}});
      }));
  add("QLinearSigmoid", on_dequantised([](const Node& node, const Tensor& x) { return mapped(node, x, sigmoid); }));
  add("QLinearSoftmax", on_dequantised(softmax_at_opset));
}

}  // namespace tilewright::frontend
