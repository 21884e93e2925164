// Attention, in the stages that exporters write out: a product, a mask, a softmax and another product.
#include <cmath>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// As [batch, head, position, feature].
Tensor by_head(const Node& node, int input, std::string_view heads_attribute) {
  const Tensor& x = node.input_of_rank(input, 3, 4);
  node.ignore(heads_attribute);
  if (x.rank() == 4) return x;
  const std::int64_t heads = node.integer(heads_attribute);
  const Expr features = floor_div(x.extent(2), heads);
  node.require(Expr(heads > 0) && eq(features * heads, x.extent(2)), "the last axis of ", x, " does not divide into ",
               heads, " heads");
  return transposed(node, reshaped(node, x, {x.extent(0), x.extent(1), heads, features}), {0, 2, 1, 3});
}

Tensor with_past(const Node& node, int input, int past) {
  const Tensor fresh = by_head(node, input, "kv_num_heads");
  return node.has_input(past) ? concatenated(node, {node.input_of_rank(past, 4), fresh}, 2) : fresh;
}

// A mask that is shorter than the keys hides the rest of them.
Expr with_mask(const Node& node, const Expr& score, const Shape& shape, const Exprs& i) {
  const Tensor& mask = node.input_of_rank(kMask, 1, 4);
  const Expr& length = mask.shape.back();
  const Shape covered = replaced(shape, 3, length);
  require_broadcasts_to(node, mask, covered);
  node.require(length <= shape[3], "the mask ", mask, " is longer than the ", shape[3], " keys");
  const Expr element = broadcast_at(mask, covered, i);
  const Expr hidden = Expr::real(score.type(), -INFINITY);
  const Expr bias = mask.type == DType::kBool ? select(element, 0, hidden) : cast(score.type(), element);
  return score + select(i[3] < length, bias, hidden);
}

Tensor masked(const Node& node, const Tensor& scores) {
  const bool is_causal = node.flag("is_causal");
  if (!is_causal && !node.has_input(kMask) && !node.has_input(kKeyCounts)) return scores;
  const Expr past = node.has_input(kPastKey) ? node.input(kPastKey).extent(2) : Expr(0);
  const std::optional<Tensor> key_counts = node.optional_input(kKeyCounts);
  if (key_counts) require_shape(node, *key_counts, {scores.extent(0)}, "the list of key counts");
  return node.compute(scores.shape, [&](const Exprs& i) {
    Expr is_visible = is_causal ? i[3] <= i[2] + past : Expr(true);
    if (key_counts) is_visible = is_visible && i[3] < (*key_counts)({i[0]});
    const Expr score = node.has_input(kMask) ? with_mask(node, scores(i), scores.shape, i) : scores(i);
    return select(is_visible, score, -INFINITY);
  });
}

Values lower_attention(const Node& node) {
  node.ignore("softmax_precision");  // It is never below float32.
  const Tensor q = by_head(node, kQuery, "q_num_heads");
  const Tensor k = with_past(node, kKey, kPastKey);
  const Tensor v = with_past(node, kValue, kPastValue);
  require_shape(node, k, {q.extent(0), k.extent(1), k.extent(2), q.extent(3)}, "the key");
  require_shape(node, v, replaced(k.shape, 3, v.extent(3)), "the value");
  const Expr sharing = floor_div(q.extent(1), k.extent(1));
  node.require(eq(sharing * k.extent(1), q.extent(1)), "the heads of the query ", q,
               " must be a multiple of those of the key ", k);

  const Expr scale =
      node.has_attribute("scale") ? cast(q.type, node.real("scale")) : 1 / sqrt(cast(q.type, q.extent(3)));
  const Tensor scores = node.compute(replaced(q.shape, 3, k.extent(2)), [&](const Exprs& i) {
    const Expr feature = axis("r0", q.extent(3));
    return sum({feature}, q({i[0], i[1], i[2], feature}) * k({i[0], floor_div(i[1], sharing), i[3], feature})) * scale;
  });
  const float cap = node.real("softcap", 0);
  const Tensor capped =
      cap > 0 ? mapped(node, scores, [&](const Expr& score) { return tanh(score / cap) * cap; }) : scores;
  const Tensor biased = masked(node, capped);
  const Tensor weights = softmax(node, biased, axis_range(3, 4, 4));
  Tensor y = node.compute(replaced(q.shape, 3, v.extent(3)), [&](const Exprs& i) {
    const Expr key = axis("r0", k.extent(2));
    return sum({key}, weights({i[0], i[1], i[2], key}) * cast(q.type, v({i[0], floor_div(i[1], sharing), key, i[3]})));
  });
  if (node.input(kQuery).rank() == 3) {
    y = reshaped(node, transposed(node, y, {0, 2, 1, 3}), {y.extent(0), y.extent(2), y.extent(1) * y.extent(3)});
  }

  const Tensors stages{scores, capped, biased, weights};
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) node.fail("the attribute 'qk_matmul_output_mode' must be 0 to 3");
  return Tensors{y, k, v, stages[shown]};
}

}  // namespace

void add_attention_operators(OperatorTable& table) { table.add("Attention", lower_attention); }

}  // namespace tilewright::frontend
