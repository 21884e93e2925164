// The attention operators that ONNX Runtime's optimiser leaves in a model. Its CPU kernels define what they mask.
#include <limits>

#include "frontend/operators/attention.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

// What a mask adds to the scores, as [batch, 1, query or 1, key].
Tensor mask_bias(const Node& node, const Tensor& mask, const Shape& scores, const Expr& hidden) {
  const Expr& batch = scores[0];
  if (!is_integer(mask.type)) node.fail("its mask must hold integers, but is ", mask);
  if (mask.rank() == 1) {
    // The ends of the sequences. After them may come their starts, or 2 * batch + 2 offsets that only CUDA needs.
    const Expr has_starts = eq(mask.extent(0), 2 * batch);
    node.require(eq(mask.extent(0), batch) || has_starts || eq(mask.extent(0), 3 * batch + 2), "its mask ", mask,
                 " must hold one or two values for each sequence, or three and two more");
    return node.compute({batch, 1, 1, scores[3]}, [&](const Exprs& i) {
      const auto at = [&](const Expr& place) { return cast(DType::kInt64, mask({place})); };
      const Expr start =
          mask.extent(0) == batch || has_starts.is(0) ? Expr(0) : select(has_starts, at(batch + i[0]), 0);
      return select(start <= i[3] && i[3] < at(i[0]), 0, hidden);
    });
  }
  const Shape shape{batch, 1, mask.rank() == 3 ? scores[2] : 1, scores[3]};
  const Tensor flags =
      reshaped(node, mask, {mask.extent(0), 1, mask.rank() == 3 ? mask.extent(1) : 1, mask.shape.back()});
  require_broadcasts_to(node, flags, shape);
  return node.compute(shape, [&](const Exprs& i) { return select(broadcast_at(flags, shape, i) > 0, 0, hidden); });
}

// ONNX Runtime's causal mask as an additive tensor. Future keys get the lowest finite number in place of `padding`, and
// the last query sees every key.
Tensor with_causal_mask(const Node& node, const std::optional<Tensor>& padding, const Shape& scores, const Expr& past,
                        DType type) {
  const Shape shape{padding ? scores[0] : 1, 1, scores[2], scores[3]};
  return node.compute(shape, [&](const Exprs& i) {
    const Expr is_visible = i[3] <= past + i[2] || eq(i[2], scores[2] - 1);
    return select(is_visible, padding ? broadcast_at(*padding, shape, i) : Expr::real(type, 0), kLowest);
  });
}

struct AttentionInputs {
  Tensor query;  // [batch, position, feature]
  Tensor key;    // Like the query, or [batch, head, position, feature].
  Tensor value;
  std::optional<Tensor> past_key;
  std::optional<Tensor> past_value;
  int mask_input;
  std::optional<Tensor> bias;
  // For a cache with room, which is updated in place: how many of its rows are filled.
  std::optional<Expr> filled;
  // In a beam search, which beam of its group holds each of a sequence's past rows, as [group, beam, row].
  std::optional<Tensor> beams;
};

// The keys or values with their past.
Tensor present(const Node& node, const AttentionInputs& in, const Tensor& fresh, const std::optional<Tensor>& past) {
  if (!past) return fresh;
  if (!in.filled) return node.apply("Concat", {*past, fresh}, {{"axis", 2}});
  node.require(past->rank() == 4 ? *in.filled + fresh.extent(2) <= past->extent(2) : Expr(false), "its cache ", *past,
               " has no room for ", fresh, " after the rows that are filled");
  const Tensor starts = node.compute({fresh.extent(0)}, [&](const Exprs&) { return *in.filled; });
  return node.apply("TensorScatter", {*past, fresh, starts});
}

// The rows of `present` that the queries attend to.
Tensor attended_rows(const Node& node, const AttentionInputs& in, const Tensor& fresh, const Tensor& present) {
  if (!in.filled) return present;
  Tensor rows = sliced(node, present, 2, 0, *in.filled + fresh.extent(2));
  if (!in.beams) return rows;
  const Tensor& beams = *in.beams;
  const Expr& width = beams.extent(1);
  node.require(
      Expr(is_integer(beams.type)) && eq(beams.extent(0) * width, rows.extent(0)) && *in.filled <= beams.extent(2),
      "its cache indirection ", beams, " must have an integer for each filled row of ", present);
  return node.compute(rows.shape, [&](const Exprs& i) {
    const Expr group = floor_div(i[0], width);
    const Expr beam = checked_index(cast(DType::kInt64, beams({group, floor_mod(i[0], width), i[2]})), width);
    // ONNX Runtime follows the beams only in a step of one token.
    return select(i[2] < *in.filled && eq(in.query.extent(1), 1), rows(replaced(i, 0, group * width + beam)), rows(i));
  });
}

// The result, the keys and values with their past, and the masked scores.
Tensors attended(const Node& node, const AttentionInputs& in) {
  const std::int64_t heads = node.integer("num_heads");
  Tensors presents;
  const auto by_head = [&](const Tensor& x, const std::optional<Tensor>& past) {
    const Tensor fresh = x.rank() == 4 ? x : split_into_heads(node, x, heads);
    presents.push_back(present(node, in, fresh, past));
    return attended_rows(node, in, fresh, presents.back());
  };
  Attention attention{.query = split_into_heads(node, in.query, heads),
                      .key = by_head(in.key, in.past_key),
                      .value = by_head(in.value, in.past_value),
                      .past_length = in.filled.value_or(in.past_key ? in.past_key->extent(2) : Expr(0)),
                      .hidden_rows = HiddenRows::kNan};
  if (node.real("scale", 0) != 0) attention.scale = node.real("scale");
  if (!is_float(in.query.type)) node.fail("its query must be float, but is ", in.query);

  const Shape scores = replaced(attention.query.shape, 3, attention.key.extent(2));
  const float hidden = node.real("mask_filter_value", -10000);
  std::optional<Tensor>& mask = attention.mask;
  if (node.has_input(in.mask_input)) {
    mask = mask_bias(node, node.input_of_rank(in.mask_input, 1, 3), scores, Expr::real(in.query.type, hidden));
  }
  if (node.flag("unidirectional")) {
    // An ordinary causal mask is equivalent if there is one new key for each query, and no bias or padding can push a
    // visible score as low as a masked one, and nothing reads the scores.
    const bool is_square = scores[3] == *attention.past_length + scores[2];
    attention.is_causal = is_square && !in.bias && !node.has_output(3) && (!mask || hidden > kLowest);
    if (!attention.is_causal) mask = with_causal_mask(node, mask, scores, *attention.past_length, in.query.type);
  }
  if (in.bias) {
    node.require(in.bias->rank() > 0 ? eq(in.bias->shape.back(), scores[3]) : Expr(false), "its attention bias ",
                 *in.bias, " must have an element for each key");
    mask = mask ? node.apply("Add", {*in.bias, *mask}) : in.bias;
  }
  const Attended y = attend(node, attention);
  return {merged_heads(node, y.result), presents[0], presents[1], y.scores[2]};
}

// `projected` holds the query, the key and the value side by side. The past holds keys and values along its first axis.
Values self_attention(const Node& node, const Tensor& projected, int mask_input, int past_input,
                      const std::optional<Tensor>& bias) {
  if (node.flag("past_present_share_buffer") && node.has_input(past_input)) {
    node.fail("the attribute 'past_present_share_buffer' must be 0");
  }
  if (projected.rank() != 3) node.fail("its input must have rank 3");
  const Dims given = node.integers("qkv_hidden_sizes");
  const Shape widths = given.empty() ? Shape(3, floor_div(projected.extent(2), 3)) : Shape(given.begin(), given.end());
  const Values parts = node.call("Split", {projected, shape_tensor(node, widths)}, {{"axis", 2}}, 3);
  const auto past = [&](int half) -> std::optional<Tensor> {
    if (!node.has_input(past_input)) return {};
    return node.apply("Gather", {node.input_of_rank(past_input, 5), scalar_tensor(node, DType::kInt64, half)});
  };
  const Tensors results = attended(node, {std::get<Tensor>(parts[0]), std::get<Tensor>(parts[1]),
                                          std::get<Tensor>(parts[2]), past(0), past(1), mask_input, bias});
  if (!node.has_output(1)) return results[0];
  const auto half = [&](int k) { return node.apply("Unsqueeze", {results[k], shape_tensor(node, {0})}); };
  return {results[0], concatenated(node, {half(1), half(2)}, 0)};
}

Values lower_attention(const Node& node) {
  if (node.flag("do_rotary")) node.fail("the attribute 'do_rotary' must be 0");
  node.ignore("rotary_embedding_dim");
  const Tensor projected = plus_input(node, node.apply("MatMul", {node.input(0), node.input(1)}), 2);
  node.ignore_input(6);  // The length of a cache that is updated in place.
  return self_attention(node, projected, 3, 4, node.optional_input(5));
}

Values lower_quantised_attention(const Node& node) {
  node.ignore("do_rotary");  // It comes with the schema of Attention, but ONNX Runtime rotates nothing here.
  const Tensor product = quantised_product(node, {node.input(0), node.input(3), node.value(6)},
                                           {node.input(1), node.input(4), node.value(7)});
  return self_attention(node, plus_input(node, product, 2), 5, 8, {});
}

Values lower_multi_head_attention(const Node& node) {
  Tensors parts{node.input_of_rank(0, 3), node.input_of_rank(1, 3, 4), node.input_of_rank(2, 3, 4)};
  Expr start = 0;
  for (Tensor& x : parts) {
    // Keys and values that are already split into heads have had their bias added.
    if (!node.has_input(3) || x.rank() == 4) break;
    const Tensor& bias = node.input_of_rank(3, 1);
    node.require(start + x.extent(2) <= bias.extent(0), "the bias ", bias, " is too short");
    x = node.apply("Add", {x, sliced(node, bias, 0, start, x.extent(2))});
    start = start + x.extent(2);
  }
  AttentionInputs in{
      parts[0], parts[1], parts[2], node.optional_input(6), node.optional_input(7), 4, node.optional_input(5)};
  if (in.past_key.has_value() != in.past_value.has_value()) {
    node.fail("it needs both past keys and past values, or neither");
  }
  // Cross attention is given these too, but has no past for them to describe.
  for (const int input : {8, 9}) node.ignore_input(input);
  if (in.past_key && node.has_input(8)) {
    in.filled = size_of(node, cast(DType::kInt64, scalar_of(node, node.input(8))));
    if (node.has_input(9)) in.beams = node.input_of_rank(9, 3);
  }
  return attended(node, in);
}

}  // namespace

void add_fused_attention_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "Attention", lower_attention);
  table.add_to_domain(kMicrosoftDomain, "MultiHeadAttention", lower_multi_head_attention);
  table.add_to_domain(kMicrosoftDomain, "QAttention", lower_quantised_attention);
}

}  // namespace tilewright::frontend
