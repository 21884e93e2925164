#include "frontend/operators/attention.h"

#include <cmath>
#include <limits>

#include "frontend/onnx/limits.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// The mask's element for one score. Keys past the end of the mask are masked out.
Expr mask_at(const Node& node, const Tensor& mask, const Tensor& scores, const Exprs& i) {
  const Expr& length = mask.shape.back();
  const Shape covered = replaced(scores.shape, 3, length);
  require_broadcasts_to(node, mask, covered);
  node.require(length <= scores.extent(3), "the mask ", mask, " is longer than the ", scores.extent(3), " keys");
  const Expr element = broadcast_at(mask, covered, i);
  return mask.type == DType::kBool ? select(i[3] < length, element, false)
                                   : select(i[3] < length, cast(scores.type, element), -INFINITY);
}

Expr with_mask(const Expr& score, const Expr& mask) {
  return mask.type() == DType::kBool ? select(mask, score, -INFINITY) : score + mask;
}

// How many keys come before a sequence's first query.
Expr keys_before(const Attention& attention, const Expr& sequence) {
  if (attention.past_length) return *attention.past_length;
  return attention.key_counts ? (*attention.key_counts)({sequence}) - attention.query.extent(2) : Expr(0);
}

Tensor masked(const Node& node, const Attention& attention, const Tensor& scores) {
  const std::optional<Tensor>& key_counts = attention.key_counts;
  if (!attention.is_causal && !attention.mask && !key_counts && !attention.sees) return scores;
  if (key_counts) require_shape(node, *key_counts, {scores.extent(0)}, "the list of key counts");
  return node.compute(scores.shape, [&](const Exprs& i) {
    Expr is_visible = attention.is_causal ? i[3] <= i[2] + keys_before(attention, i[0]) : Expr(true);
    if (key_counts) is_visible = is_visible && i[3] < (*key_counts)({i[0]});
    if (attention.sees) is_visible = is_visible && attention.sees(i[0], i[2], i[3]);
    const Expr score = attention.mask ? with_mask(scores(i), mask_at(node, *attention.mask, scores, i)) : scores(i);
    return select(is_visible, score, -INFINITY);
  });
}

// A softmax over the keys that gives zeros for a fully masked row. It has a plain softmax's stages, so it fuses alike.
Tensor softmax_or_zeros(const Node& node, const Attention& attention, const Tensor& scores) {
  const std::optional<Tensor>& mask = attention.mask;
  // Adding -inf does not mask a NaN score. Testing for that here vectorises along the keys, whereas the GEMM's epilogue
  // is scalar when there is one query.
  const auto score = [&](const Exprs& i) {
    if (!mask || mask->type == DType::kBool || attention.hidden_rows != HiddenRows::kZero) return scores(i);
    return select(eq(mask_at(node, *mask, scores, i), -INFINITY), -INFINITY, scores(i));
  };
  const auto of_rows = [&](const Reduction& element) {
    return reduced(node, scores.shape, axis_range(3, 4, 4), 4, element);
  };
  const double lowest =
      scores.type == DType::kFloat64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  const Tensor peak = of_rows([&](const ReductionSite& site) {
    return max(reduce(Reducer::kMax, site.axes, score(site.at)),
               attention.sink ? max(attention.sink(site.at[1]), lowest) : lowest);
  });
  const Tensor powers =
      node.compute(scores.shape, [&](const Exprs& i) { return exp(score(i) - peak(replaced(i, 3, 0))); });
  // Only a fully masked row sums to 0, since any other has exp(0) = 1 at its maximum.
  const Tensor scale = of_rows([&](const ReductionSite& site) {
    const Expr total = sum(site.axes, powers(site.at));
    return 1 / max(attention.sink ? total + exp(attention.sink(site.at[1]) - peak(site.kept)) : total, 1);
  });
  return combined(node, Op::kMul, powers, scale);
}

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

Tensor by_head(const Node& node, int input, std::string_view heads_attribute) {
  const Tensor& x = node.input_of_rank(input, 3, 4);
  node.ignore(heads_attribute);
  return x.rank() == 4 ? x : split_into_heads(node, x, node.integer(heads_attribute));
}

Tensor with_past(const Node& node, int input, int past) {
  const Tensor fresh = by_head(node, input, "kv_num_heads");
  return node.has_input(past) ? concatenated(node, {node.input_of_rank(past, 4), fresh}, 2) : fresh;
}

// How many keys on one side of its own position a query sees, unless there is no limit.
std::optional<std::int64_t> window_size(const Node& node, std::string_view attribute) {
  const std::int64_t size = node.integer(attribute, -1);
  if (size < -1) node.fail("the attribute '", attribute, "' is ", size, ", but must be -1 or more");
  // No tensor has that many keys, and positions plus such a size could overflow.
  return size == -1 || size > kMostTensorBytes ? std::nullopt : std::optional(size);
}

Values lower_attention(const Node& node) {
  node.ignore("softmax_precision");  // It is never below float32.
  Attention attention{.query = by_head(node, kQuery, "q_num_heads"),
                      .key = with_past(node, kKey, kPastKey),
                      .value = with_past(node, kValue, kPastValue),
                      .key_counts = node.optional_input(kKeyCounts),
                      .is_causal = node.flag("is_causal"),
                      .softcap = node.real("softcap", 0)};
  if (node.has_input(kMask)) attention.mask = node.input_of_rank(kMask, 1, 4);
  if (node.has_input(kPastKey)) attention.past_length = node.input(kPastKey).extent(2);
  if (node.has_attribute("scale")) attention.scale = node.real("scale");
  const std::optional<std::int64_t> left = window_size(node, "left_window_size");
  const std::optional<std::int64_t> right = window_size(node, "right_window_size");
  if (left || right) {
    attention.sees = [&](const Expr& sequence, const Expr& query, const Expr& key) {
      const Expr position = query + keys_before(attention, sequence);
      return (left ? position - *left <= key : Expr(true)) && (right ? key <= position + *right : Expr(true));
    };
  }
  const auto [y, scores] = attend(node, attention);

  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(scores)) node.fail("the attribute 'qk_matmul_output_mode' must be 0 to 3");
  return Tensors{node.input(kQuery).rank() == 3 ? merged_heads(node, y) : y, attention.key, attention.value,
                 scores[shown]};
}

}  // namespace

Tensor split_into_heads(const Node& node, const Tensor& x, const Expr& heads) {
  const Expr features = floor_div(x.extent(2), heads);
  node.require(0 < heads && eq(features * heads, x.extent(2)), "the last axis of ", x, " does not divide into ", heads,
               " heads");
  return transposed(node, reshaped(node, x, {x.extent(0), x.extent(1), heads, features}), {0, 2, 1, 3});
}

Tensor merged_heads(const Node& node, const Tensor& x) {
  return reshaped(node, transposed(node, x, {0, 2, 1, 3}), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Attended attend(const Node& node, const Attention& attention) {
  const Tensor& q = attention.query;
  const Tensor& k = attention.key;
  const Tensor& v = attention.value;
  if (!is_float(q.type) || k.type != q.type || !is_float(v.type)) {
    node.fail("the query ", q, " and the key ", k, " must have one float type, and the value ", v, " a float type");
  }
  require_shape(node, k, {q.extent(0), k.extent(1), k.extent(2), q.extent(3)}, "the key");
  require_shape(node, v, replaced(k.shape, 3, v.extent(3)), "the value");
  const Expr sharing = floor_div(q.extent(1), k.extent(1));
  node.require(eq(sharing * k.extent(1), q.extent(1)), "the heads of the query ", q,
               " must be a multiple of those of the key ", k);

  const Expr scale = attention.scale ? cast(q.type, *attention.scale) : 1 / sqrt(cast(q.type, q.extent(3)));
  const Tensor scores = node.compute(replaced(q.shape, 3, k.extent(2)), [&](const Exprs& i) {
    const Expr feature = axis("r0", q.extent(3));
    return sum({feature}, q({i[0], i[1], i[2], feature}) * k({i[0], floor_div(i[1], sharing), i[3], feature})) * scale;
  });
  const float cap = attention.softcap;
  const Tensor capped =
      cap > 0 ? mapped(node, scores, [&](const Expr& score) { return tanh(score / cap) * cap; }) : scores;
  const Tensor biased = masked(node, attention, capped);
  const Tensor weights =
      attention.hidden_rows != HiddenRows::kNan && (attention.mask || attention.key_counts || attention.sees)
          ? softmax_or_zeros(node, attention, biased)
          : softmax(node, biased, axis_range(3, 4, 4));
  const Tensor y = node.compute(replaced(q.shape, 3, v.extent(3)), [&](const Exprs& i) {
    const Expr key = axis("r0", k.extent(2));
    return sum({key}, weights({i[0], i[1], i[2], key}) * cast(q.type, v({i[0], floor_div(i[1], sharing), key, i[3]})));
  });
  return {y, {scores, capped, biased, weights}};
}

void add_attention_operators(OperatorTable& table) { table.add("Attention", lower_attention); }

}  // namespace tilewright::frontend
