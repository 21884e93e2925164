// The fused operators that ONNX Runtime's optimiser leaves in a model, taken apart again. Our own passes fuse them.
#include "frontend/operators/microsoft/fused.h"

#include <algorithm>
#include <numeric>

#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/window.h"

namespace tilewright::frontend {
namespace {

constexpr float kUsualEpsilon = 1e-12F;

Tensor times(const Node& node, const Tensor& x, float factor) {
  return factor == 1 ? x : node.apply("Mul", {x, scalar_tensor(node, x.type, factor)});
}

Tensor lower_quick_gelu(const Node& node) {
  return node.apply("Swish", node.input(0), {{"alpha", node.real("alpha", 1.702F)}});
}

// 1 / sqrt(mean of the squares + epsilon), over the axes from `first` on.
Tensor inverse_root_mean_square(const Node& node, const Tensor& x, int first, float epsilon) {
  const Tensor mean = mean_of(node, combined(node, Op::kMul, x, x), axis_range(first, x.rank(), x.rank()));
  return mapped(node, mean, [&](const Expr& square) { return 1 / sqrt(square + epsilon); });
}

Values lower_skip_normalization(const Node& node, bool is_centred) {
  const Tensor total = plus_input(node, node.apply("Add", {node.input(0), node.input(1)}), is_centred ? 4 : 3);
  const float epsilon = node.real("epsilon", kUsualEpsilon);
  const Attributes attributes{{"epsilon", epsilon}};
  // The statistics are for training, but some files name them all the same.
  const bool has_statistics = node.has_output(1) || node.has_output(2);
  Values results = is_centred ? node.call("LayerNormalization", {total, node.input(2), node.value(3)}, attributes,
                                          has_statistics ? 3 : 1)
                              : node.call("RMSNormalization", {total, node.input(2)}, attributes);
  results.resize(3);
  if (has_statistics && !is_centred) {
    const Tensor inverse = inverse_root_mean_square(node, total, total.rank() - 1, epsilon);
    results[1] = mapped(node, inverse, [&](const Expr&) { return zero_of(node, inverse.type); });
    results[2] = inverse;
  }
  results.emplace_back(total);
  return results;
}

Values lower_simplified_normalization(const Node& node) {
  node.ignore("stash_type");
  const int axis = node.axis("axis", node.input(0).rank(), -1);
  const float epsilon = node.real("epsilon", 1e-5F);
  const Tensor y = node.apply("RMSNormalization", node.values(), {{"axis", axis}, {"epsilon", epsilon}});
  if (!node.has_output(1)) return y;
  return Tensors{y, inverse_root_mean_square(node, node.input(0), axis, epsilon)};
}

// As PyTorch exported it before opset 16.
Tensor lower_grid_sample(const Node& node) {
  const std::string mode = node.choice("mode", {"bilinear", "nearest", "bicubic"});
  return node.apply("GridSample", node.values(),
                    {{"mode", mode.starts_with("bi") ? mode.substr(2) : mode},
                     {"padding_mode", node.text("padding_mode", "zeros")},
                     {"align_corners", node.integer("align_corners", 0)}});
}

Values lower_embedding(const Node& node, bool is_quantised) {
  enum Input : std::uint8_t {
    kWords,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kGamma,
    kBeta,
    kMask,
    kPositions
  };
  constexpr int kToScale = 6;
  constexpr int kToZeroPoint = 11;
  const auto as_float = [&](const Tensor& x, int input) {
    if (!is_quantised) return x;
    return node.apply("DequantizeLinear", {x, node.input(input + kToScale), node.input(input + kToZeroPoint)});
  };
  const auto rows_of = [&](int table, const Tensor& indices) {
    return as_float(node.apply("Gather", {node.input_of_rank(table, 2), indices}), table);
  };
  const Tensor& words = node.input_of_rank(kWords, 2);
  const Tensor positions = !is_quantised && node.has_input(kPositions)
                               ? node.input(kPositions)
                               : node.compute({words.extent(1)}, [](const Exprs& i) { return i[0]; });
  Tensor total = node.apply("Add", {rows_of(kWordTable, words), rows_of(kPositionTable, positions)});
  if (node.has_input(kSegments)) total = node.apply("Add", {total, rows_of(kSegmentTable, node.input(kSegments))});
  // Without segment ids, the segment embeddings are unused.
  node.ignore_input(kSegmentTable);
  if (is_quantised) {
    for (const int input : {kSegmentTable + kToScale, kSegmentTable + kToZeroPoint}) node.ignore_input(input);
  }
  const Tensor y = node.apply("LayerNormalization",
                              {total, as_float(node.input(kGamma), kGamma), as_float(node.input(kBeta), kBeta)},
                              {{"epsilon", node.real("epsilon", kUsualEpsilon)}});

  node.ignore("mask_index_type");  // It only says whether anything reads the lengths.
  if (node.has_input(kMask)) require_shape(node, node.input(kMask), words.shape, "the mask");
  const Tensor lengths = node.compute({words.extent(0)}, [&](const Exprs& i) {
    if (!node.has_input(kMask)) return Expr::integer(DType::kInt32, 0);
    const Expr position = axis("r0", words.extent(1));
    return sum({position}, cast(DType::kInt32, eq(node.input(kMask)({i[0], position}), 1)));
  });
  return Tensors{y, lengths, total};
}

Tensor lower_fused_matmul(const Node& node) {
  const auto operand = [&](int input, const std::string& letter) {
    const Tensor& x = node.input(input);
    std::vector<int> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    if (node.flag("transBatch" + letter) && x.rank() > 2)
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (node.flag("trans" + letter) && x.rank() > 1) std::swap(order[x.rank() - 2], order.back());
    return transposed(node, x, order);
  };
  return times(node, node.apply("MatMul", {operand(0, "A"), operand(1, "B")}), node.real("alpha", 1));
}

// `parameters` are the activation's alpha and beta, or the limits of Clip.
Tensor activated(const Node& node, const Tensor& x, const std::vector<float>& parameters) {
  const std::string name = node.text("activation", "Identity");
  if (name == "Clip" && parameters.size() == 2) {
    return node.apply(name,
                      {x, scalar_tensor(node, x.type, parameters[0]), scalar_tensor(node, x.type, parameters[1])});
  }
  Attributes attributes;
  if (!parameters.empty()) attributes.emplace("alpha", parameters[0]);
  if (parameters.size() > 1) attributes.emplace(name == "Selu" ? "gamma" : "beta", parameters[1]);
  return node.apply(name, x, attributes);
}

Tensor lower_fused_gemm(const Node& node) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has_attribute(name)) parameters.push_back(node.real(name));
  }
  const Attributes attributes{{"alpha", node.real("alpha", 1)},
                              {"beta", node.real("beta", 1)},
                              {"transA", node.integer("transA", 0)},
                              {"transB", node.integer("transB", 0)}};
  return activated(node, node.apply("Gemm", node.values(), attributes), parameters);
}

Tensor lower_fused_conv(const Node& node) {
  for (const int input : {0, 1, 2, 3}) {
    if (node.has_input(input) && node.input(input).type != DType::kFloat32)
      node.fail("input ", input, " must be float");
  }
  const Tensor y = convolution(node, node.input(0), node.input(1), node.optional_input(2));
  return activated(node, plus_input(node, y, 3), node.reals("activation_params"));
}

}  // namespace

void add_fused_operators(OperatorTable& table) {
  const auto add = [&](std::string op_type, Lowering lower) {
    table.add_to_domain(kMicrosoftDomain, std::move(op_type), std::move(lower));
  };
  const auto add_gelu = [&](std::string op_type, const std::string& approximation) {
    add(std::move(op_type), [=](const Node& node) {
      return node.apply("Gelu", plus_input(node, node.input(0), 1), {{"approximate", approximation}});
    });
  };
  add_gelu("Gelu", "none");
  add_gelu("BiasGelu", "none");
  add_gelu("FastGelu", "tanh");
  add("QuickGelu", lower_quick_gelu);

  add("SkipLayerNormalization", [](const Node& node) { return lower_skip_normalization(node, true); });
  add("SkipSimplifiedLayerNormalization", [](const Node& node) { return lower_skip_normalization(node, false); });
  table.add("SimplifiedLayerNormalization", lower_simplified_normalization);  // ONNX Runtime gives it no domain.
  add("EmbedLayerNormalization", [](const Node& node) { return lower_embedding(node, false); });
  add("QEmbedLayerNormalization", [](const Node& node) { return lower_embedding(node, true); });

  add("FusedConv", lower_fused_conv);
  add("FusedGemm", lower_fused_gemm);
  add("FusedMatMul", lower_fused_matmul);
  add("TransposeMatMul", lower_fused_matmul);  // Its earlier name.
  add("GridSample", lower_grid_sample);
}

}  // namespace tilewright::frontend
