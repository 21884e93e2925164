// The fused operators that ONNX Runtime's optimiser leaves in a model, taken apart again. Our own passes fuse them.
#include "frontend/operators/fused.h"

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
  Values results = is_centred ? node.call("LayerNormalization", {total, node.input(2), value_at(node, 3)}, attributes,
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
  for (int input = 0; input < node.input_count(); ++input) {
    if (node.has_input(input) && node.input(input).type != DType::kFloat32)
      node.fail("input ", input, " must be float");
  }
  const Tensor y = convolution(node, node.input(0), node.input(1), node.optional_input(2));
  return activated(node, plus_input(node, y, 3), node.reals("activation_params"));
}

// What a mask adds to the scores, as [batch, 1, query or 1, key].
Tensor mask_bias(const Node& node, const Tensor& mask, const Shape& scores, const Expr& hidden) {
  const Expr& batch = scores[0];
  if (!is_integer(mask.type)) node.fail("its mask must hold integers, but is ", mask);
  if (mask.rank() == 1) {
    // The ends of the sequences, and after them perhaps their starts.
    const Expr has_starts = eq(mask.extent(0), 2 * batch);
    node.require(eq(mask.extent(0), batch) || has_starts, "its mask ", mask,
                 " must hold one or two values for each sequence");
    return node.compute({batch, 1, 1, scores[3]}, [&](const Exprs& i) {
      const auto at = [&](const Expr& place) { return cast(DType::kInt64, mask({place})); };
      const Expr start = mask.extent(0) == batch ? Expr(0) : select(has_starts, at(batch + i[0]), 0);
      return select(start <= i[3] && i[3] < at(i[0]), 0, hidden);
    });
  }
  const Shape shape{batch, 1, mask.rank() == 3 ? scores[2] : 1, scores[3]};
  const Tensor flags =
      reshaped(node, mask, {mask.extent(0), 1, mask.rank() == 3 ? mask.extent(1) : 1, mask.shape.back()});
  require_broadcasts_to(node, flags, shape);
  return node.compute(shape, [&](const Exprs& i) { return select(broadcast_at(flags, shape, i) > 0, 0, hidden); });
}

struct AttentionInputs {
  Tensor query;  // [batch, position, feature]
  Tensor key;    // Like the query, or [batch, head, position, feature].
  Tensor value;
  Value past_key;
  Value past_value;
  int mask_input;
  Value bias;
};

// The result, and the keys and values with their past.
Values attended(const Node& node, const AttentionInputs& in) {
  const std::int64_t heads = node.integer("num_heads");
  const Expr hidden = Expr::real(in.query.type, node.real("mask_filter_value", -10000));
  Value bias = in.bias;
  if (node.has_input(in.mask_input)) {
    const auto* past = std::get_if<Tensor>(&in.past_key);
    if (past != nullptr && past->rank() != 4) node.fail("its past keys must have rank 4, but are ", *past);
    const Expr keys = in.key.extent(in.key.rank() - 2) + (past != nullptr ? past->extent(2) : 0);
    const Tensor mask = mask_bias(node, node.input_of_rank(in.mask_input, 1, 3),
                                  {in.query.extent(0), heads, in.query.extent(1), keys}, hidden);
    bias = std::holds_alternative<Tensor>(bias) ? node.apply("Add", {bias, mask}) : mask;
  }
  Attributes attributes{
      {"q_num_heads", heads}, {"kv_num_heads", heads}, {"is_causal", node.integer("unidirectional", 0)}};
  if (node.real("scale", 0) != 0) attributes.emplace("scale", node.real("scale"));
  return node.call("Attention", {in.query, in.key, in.value, bias, in.past_key, in.past_value}, attributes, 3);
}

// `projected` holds the query, the key and the value side by side. The past holds keys and values along its first axis.
Values self_attention(const Node& node, const Tensor& projected, int mask_input, int past_input, const Value& bias) {
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer")) {
    node.fail("the attributes 'do_rotary' and 'past_present_share_buffer' are not supported");
  }
  if (projected.rank() != 3) node.fail("its input must have rank 3");
  const Dims given = node.integers("qkv_hidden_sizes");
  const Shape widths = given.empty() ? Shape(3, floor_div(projected.extent(2), 3)) : Shape(given.begin(), given.end());
  const Values parts = node.call("Split", {projected, shape_tensor(node, widths)}, {{"axis", 2}}, 3);
  const auto past = [&](int half) -> Value {
    if (!node.has_input(past_input)) return {};
    return node.apply("Gather", {node.input_of_rank(past_input, 5), scalar_tensor(node, DType::kInt64, half)});
  };
  const Values results = attended(node, {std::get<Tensor>(parts[0]), std::get<Tensor>(parts[1]),
                                         std::get<Tensor>(parts[2]), past(0), past(1), mask_input, bias});
  if (!node.has_output(1)) return {results[0]};
  const auto half = [&](int k) { return node.apply("Unsqueeze", {results[k], shape_tensor(node, {0})}); };
  return {results[0], concatenated(node, {half(1), half(2)}, 0)};
}

Values lower_attention(const Node& node) {
  const Tensor projected = plus_input(node, node.apply("MatMul", {node.input(0), node.input(1)}), 2);
  return self_attention(node, projected, 3, 4, value_at(node, 5));
}

Values lower_quantised_attention(const Node& node) {
  const Tensor product = quantised_product(node, {node.input(0), node.input(3), value_at(node, 6)},
                                           {node.input(1), node.input(4), value_at(node, 7)});
  return self_attention(node, plus_input(node, product, 2), 5, 8, {});
}

Values lower_multi_head_attention(const Node& node) {
  if (node.has_input(8) || node.has_input(9)) node.fail("a cache that is updated in place is not supported");
  Tensors parts{node.input_of_rank(0, 3), node.input_of_rank(1, 3, 4), node.input_of_rank(2, 3, 4)};
  Expr start = 0;
  for (Tensor& x : parts) {
    // Keys and values that come by head have had their bias added.
    if (!node.has_input(3) || x.rank() == 4) break;
    const Tensor& bias = node.input_of_rank(3, 1);
    node.require(start + x.extent(2) <= bias.extent(0), "the bias ", bias, " is too short");
    x = node.apply("Add", {x, sliced(node, bias, 0, start, x.extent(2))});
    start = start + x.extent(2);
  }
  return attended(node, {parts[0], parts[1], parts[2], value_at(node, 6), value_at(node, 7), 4, value_at(node, 5)});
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

  add("Attention", lower_attention);
  add("MultiHeadAttention", lower_multi_head_attention);
  add("QAttention", lower_quantised_attention);
}

}  // namespace tilewright::frontend
