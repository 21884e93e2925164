// The layers of recurrent language models that take a state from the previous call and give one for the next.
#include "frontend/operators/control/loops.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Tensor state_or_zeros(const Node& node, int input, const Shape& shape, DType type) {
  if (!node.has_input(input)) return node.compute(shape, [&](const Exprs&) { return Expr::real(type, 0); });
  require_shape(node, node.input(input), shape, "the past state");
  return converted(node.builder(), node.widened(node.input(input)), type);
}

Values lower_causal_convolution(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 3);
  const Tensor& weights = node.input_of_rank(1, 3);
  const std::optional<Tensor> bias = node.optional_input(2);
  const Expr& taps = weights.extent(2);
  const std::int64_t dilation = node.integer("dilation", 1);
  require_shape(node, weights, {x.extent(1), 1, taps}, "the weight");
  if (bias) require_shape(node, *bias, {x.extent(1)}, "the bias");
  if (dilation < 1 || !std::in_range<std::int32_t>(dilation))
    node.fail("the attribute 'dilation' is ", dilation, ", but must be positive and below 2^31");
  node.require(0 < taps, "the weight ", weights, " has no taps");

  const Shape state = replaced(x.shape, 2, size_of(node, (taps - 1) * dilation));
  const Tensor samples = concatenated(node, {state_or_zeros(node, 3, state, x.type), x}, 2);
  const Tensor y = node.compute(x.shape, [&](const Exprs& i) {
    const Expr tap = axis("r0", taps);
    const Expr total = sum({tap}, samples({i[0], i[1], i[2] + tap * dilation}) * weights({i[1], 0, tap}));
    return bias ? total + (*bias)({i[1]}) : total;
  });
  return Tensors{node.choice("activation", {"none", "silu", "swish"}) == "none" ? y : node.apply("Swish", y),
                 sliced(node, samples, 2, x.extent(2), state[2])};
}

// Its inputs are [batch, token, head * feature], and its state is [batch, head, key feature, value feature].
class LinearAttention {
 public:
  explicit LinearAttention(const Node& node)
      : node_(node), query_(real_input(kQuery)), key_(real_input(kKey)), value_(real_input(kValue)) {
    read_heads();
    const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    decay_ = rates(kDecay, "decay", rule.starts_with("gated"), heads_ * key_width_);
    beta_ = rates(kBeta, "beta", rule.ends_with("delta"), 1);
    node.ignore("chunk_size");
  }

  Values lower() const {
    const Expr& batch = query_.extent(0);
    const Expr& tokens = query_.extent(1);
    const Tensor initial =
        state_or_zeros(node_, kPastState, {batch, heads_, key_width_, value_width_}, DType::kFloat32);
    const Iteration last = looped(node_, tokens, true, initial, [&](const Expr& token, const Values& carried) {
      const Tensor state = updated(std::get<Tensor>(carried[0]), token);
      Iteration next{state, {read_out(state, token)}};
      if (node_.has_output(2)) next.collected.push_back(state);
      return next;
    });

    const DType type = node_.input(kQuery).type;
    const DType state_type = node_.has_input(kPastState) ? node_.input(kPastState).type : type;
    const Tensor y = transposed(node_, last.collected[0], {1, 0, 2, 3});
    Tensors outputs{node_.rounded(reshaped(node_, y, {batch, tokens, result_heads() * value_width_}), type),
                    node_.rounded(std::get<Tensor>(last.carried[0]), state_type)};
    if (node_.has_output(2))
      outputs.push_back(node_.rounded(transposed(node_, last.collected[1], {1, 0, 2, 3, 4}), state_type));
    return outputs;
  }

 private:
  enum Input : std::uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

  Tensor real_input(int input) const {
    return converted(node_.builder(), node_.widened(node_.input_of_rank(input, 3)), DType::kFloat32);
  }

  std::int64_t result_heads() const { return std::max(query_heads_, heads_); }

  // Either several query heads share each state, or several states share each query and key.
  void read_heads() {
    query_heads_ = node_.integer("q_num_heads");
    key_heads_ = node_.integer("kv_num_heads");
    const std::int64_t value_heads = node_.integer("v_num_heads", 0);
    heads_ = value_heads == 0 ? key_heads_ : value_heads;
    if (std::min({query_heads_, key_heads_, heads_}) < 1 || query_heads_ % key_heads_ != 0 || heads_ % key_heads_ != 0)
      node_.fail("'q_num_heads' and any 'v_num_heads' must be positive multiples of 'kv_num_heads'");
    if (value_heads != 0 && query_heads_ != key_heads_)
      node_.fail("with 'v_num_heads', 'q_num_heads' and 'kv_num_heads' must be equal");
    key_width_ = floor_div(query_.extent(2), query_heads_);
    value_width_ = floor_div(value_.extent(2), heads_);
    require_shape(node_, query_, replaced(query_.shape, 2, query_heads_ * key_width_), "the query");
    require_shape(node_, key_, replaced(query_.shape, 2, key_heads_ * key_width_), "the key");
    require_shape(node_, value_, replaced(query_.shape, 2, heads_ * value_width_), "the value");
  }

  // An input that has a number for each head, or else `other_width` of them.
  std::optional<Tensor> rates(int input, std::string_view name, bool is_needed, const Expr& other_width) const {
    if (node_.has_input(input) != is_needed)
      node_.fail("its update rule ", is_needed ? "needs the" : "takes no", " input '", name, "'");
    if (!is_needed) return std::nullopt;
    Tensor x = real_input(input);
    require_shape(node_, x, replaced(query_.shape, 2, select(eq(x.extent(2), other_width), other_width, heads_)), name);
    return x;
  }

  Expr key_at(const Expr& sequence, const Expr& token, const Expr& head, const Expr& feature) const {
    return key_({sequence, token, floor_div(head, heads_ / key_heads_) * key_width_ + feature});
  }

  // What remains of each row of the state, as [batch, head, key feature].
  std::optional<Tensor> retained(const Expr& token) const {
    return decay_.transform([&](const Tensor& decay) {
      return node_.compute({decay.extent(0), heads_, key_width_}, [&](const Exprs& i) {
        return exp(decay({i[0], token, select(eq(decay.extent(2), heads_), i[1], i[1] * key_width_ + i[2])}));
      });
    });
  }

  // Decays the state, and adds the outer product of the key and the value. The delta rule first takes from the value
  // what the decayed state recalls for the key. Decaying the key instead spares that a pass over the state.
  Tensor updated(const Tensor& state, const Expr& token) const {
    const std::optional<Tensor> factors = retained(token);
    const auto decayed = [&](const Expr& x, const Exprs& i) { return factors ? x * (*factors)(part(i, 0, 3)) : x; };
    const auto key = [&](const Exprs& i) { return key_at(i[0], token, i[1], i[2]); };
    const Tensor cue = node_.compute(part(state.shape, 0, 3), [&](const Exprs& i) { return decayed(key(i), i); });
    const Tensor written = node_.compute({state.extent(0), heads_, value_width_}, [&](const Exprs& i) {
      Expr value = value_({i[0], token, i[1] * value_width_ + i[2]});
      if (!beta_) return value;
      const Expr feature = axis("r0", key_width_);
      const Expr recalled = sum({feature}, cue({i[0], i[1], feature}) * state({i[0], i[1], feature, i[2]}));
      return (value - recalled) * (*beta_)({i[0], token, select(eq(beta_->extent(2), 1), 0, i[1])});
    });
    return node_.compute(state.shape,
                         [&](const Exprs& i) { return decayed(state(i), i) + key(i) * written({i[0], i[1], i[3]}); });
  }

  Tensor read_out(const Tensor& state, const Expr& token) const {
    const float given = node_.real("scale", 0);
    const Expr scale = given != 0 ? Expr(given) : 1 / sqrt(cast(DType::kFloat32, key_width_));
    return node_.compute({state.extent(0), result_heads(), value_width_}, [&](const Exprs& i) {
      const auto among = [&](std::int64_t heads) { return floor_div(i[1], result_heads() / heads); };
      const Expr feature = axis("r0", key_width_);
      const Expr query = query_({i[0], token, among(query_heads_) * key_width_ + feature});
      return sum({feature}, query * state({i[0], among(heads_), feature, i[2]})) * scale;
    });
  }

  const Node& node_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  std::optional<Tensor> decay_;
  std::optional<Tensor> beta_;
  std::int64_t query_heads_ = 0;
  std::int64_t key_heads_ = 0;
  std::int64_t heads_ = 0;  // Of the value and the state.
  Expr key_width_;
  Expr value_width_;
};

}  // namespace

void add_stateful_operators(OperatorTable& table) {
  table.add("CausalConvWithState", lower_causal_convolution);
  table.add("LinearAttention", [](const Node& node) { return LinearAttention(node).lower(); }, Halves::kKept);
}

}  // namespace tilewright::frontend
