// ONNX Runtime's mixtures of experts. Each token goes through the few feed-forward networks that its router scores
// best.
#include <cmath>

#include "frontend/operators/block_quantised.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// The weights of the first, the second or the third layer, as [expert, output, input].
using LayerWeights = std::function<Tensor(int layer, const Expr& depth)>;

class Experts {
 public:
  // A layer's inputs are its weights, what else describes them, and its bias.
  Experts(const Node& node, int inputs_of_layer, LayerWeights weights)
      : node_(node), inputs_of_layer_(inputs_of_layer), weights_(std::move(weights)) {}

  Tensor lower(std::optional<Tensor> own_shares, bool normalises) {
    if (node_.flag("use_sparse_mixer")) node_.fail("the attribute 'use_sparse_mixer' must be 0");
    const Tensor& x = node_.input_of_rank(0, 2, 3);
    const Tensor& scores = node_.input_of_rank(1, 2);
    const Expr tokens = product(part(x.shape, 0, x.rank() - 1));
    require_shape(node_, scores, {tokens, node_.input_of_rank(first_input(0), 3).extent(0)}, "the router's scores");
    if (own_shares) require_shape(node_, *own_shares, scores.shape, "the router's weights");
    const Expr count = node_.integer("k", 1);
    node_.require(0 < count && count <= scores.extent(1), "the attribute 'k' must be from 1 to the number of experts");
    chosen_ = std::get<Tensor>(node_.call("TopK", {scores, shape_tensor(node_, {count})}, {}, 2)[1]);

    const Tensor rows = reshaped(node_, x, {tokens, x.shape.back()});
    const Tensor outputs = layer(1, activated(rows));
    require_shape(node_, outputs, {tokens, count, x.shape.back()}, "the experts' result");
    const Tensor shares = shares_of(own_shares ? *own_shares : node_.apply("Softmax", scores), normalises);
    const Tensor y = node_.compute(rows.shape, [&](const Exprs& i) {
      const Expr pick = axis("r0", count);
      return sum({pick}, shares({i[0], pick}) * outputs({i[0], pick, i[1]}));
    });
    return reshaped(node_, y, x.shape);
  }

 private:
  int first_input(int layer) const { return 2 + layer * inputs_of_layer_; }

  Tensor shares_of(const Tensor& all, bool normalises) const {
    Tensor shares = node_.apply("GatherElements", {all, chosen_}, {{"axis", 1}});
    if (!normalises) return shares;
    return combined(node_, Op::kDiv, shares, reduced(node_, Reducer::kSum, shares, axis_range(1, 2, 2)));
  }

  // `x` is [token, feature] or, like the result, [token, pick, feature].
  Tensor layer(int number, const Tensor& x) const {
    const Tensor weights = weights_(number, x.shape.back());
    require_shape(node_, weights, {node_.input(1).extent(1), weights.extent(1), x.shape.back()}, "a layer's weights");
    const std::optional<Tensor> bias = node_.optional_input(first_input(number + 1) - 1);
    if (bias) require_shape(node_, *bias, part(weights.shape, 0, 2), "a layer's bias");
    return node_.compute(joined(chosen_.shape, {weights.extent(1)}), [&](const Exprs& i) {
      const Expr expert = checked_index(chosen_({i[0], i[1]}), weights.extent(0));
      const Expr step = axis("r0", x.shape.back());
      const Expr total = sum({step}, x(joined(part(i, 0, x.rank() - 1), {step})) * weights({expert, i[2], step}));
      return bias ? total + (*bias)({expert, i[2]}) : total;
    });
  }

  Tensor activated(const Tensor& rows) const {
    const std::string name = node_.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
    const std::int64_t fusion = node_.integer("swiglu_fusion", 0);
    const float alpha = node_.real("activation_alpha", 1);
    const float beta = node_.real("activation_beta", 0);
    const float limit = node_.real("swiglu_limit", INFINITY);
    if (node_.flag("swiglu_limit_after_activation"))
      node_.fail("the attribute 'swiglu_limit_after_activation' must be 0");
    const Tensor first = layer(0, rows);
    const bool has_third = node_.has_input(first_input(2));
    if (name != "swiglu") {
      const Tensor y = name == "gelu"
                           ? node_.apply("Gelu", first, {{"approximate", std::string("tanh")}})
                           : node_.apply(name == "relu" ? "Relu" : (name == "silu" ? "Swish" : "Identity"), first);
      return has_third ? combined(node_, Op::kMul, y, layer(2, rows)) : y;
    }

    const auto swiglu = [&](const Expr& gate, const Expr& linear) {
      const Expr bounded = std::isinf(limit) ? gate : min(gate, limit);
      return bounded * sigmoid(bounded * alpha) * ((std::isinf(limit) ? linear : clamp(linear, -limit, limit)) + beta);
    };
    if (has_third)
      return mapped(node_, Tensors{first, layer(2, rows)}, [&](const Exprs& x) { return swiglu(x[0], x[1]); });
    // Files from before the attribute existed interleave the two without saying so.
    const Expr width = floor_div(first.extent(2), 2);
    return node_.compute(replaced(first.shape, 2, width), [&](const Exprs& i) {
      const Expr gate = fusion == 2 ? i[2] : 2 * i[2];
      return swiglu(first(replaced(i, 2, gate)), first(replaced(i, 2, gate + (fusion == 2 ? width : 1))));
    });
  }

  const Node& node_;
  int inputs_of_layer_;
  LayerWeights weights_;
  Tensor chosen_;  // [token, pick]
};

Tensor lower_moe(const Node& node) {
  const auto weights = [&](int layer, const Expr& /*depth*/) { return node.input_of_rank(2 + 2 * layer, 3); };
  return Experts(node, 2, weights).lower({}, node.flag("normalize_routing_weights"));
}

Tensor lower_quantised_moe(const Node& node) {
  constexpr int kZeroPoints = 11;
  constexpr int kRouterWeights = 14;
  node.choice("quant_type", {"int"});
  if (node.integer("weights_prepacked", 0) > 0) node.fail("its weights are packed for another runtime's kernels");
  const auto weights = [&](int layer, const Expr& depth) {
    const Tensor& codes = node.input_of_rank(2 + 3 * layer, 3);
    const Tensor& scales = node.input_of_rank(3 + 3 * layer, 2, 3);
    const Expr block = scales.rank() == 2 ? depth : floor_div(depth, scales.extent(2));
    node.ignore("block_size");  // The scales tell.
    if (!block.as_integer()) node.fail("the width of its input must be fixed");
    BlockQuantised stored{
        codes, scales, node.optional_input(kZeroPoints + layer),
        node.integer(concat("fc", layer + 1, "_expert_weight_bits"), node.integer("expert_weight_bits", 4)),
        block->integer};
    // With one block, neighbouring columns' zero points share their bytes.
    if (stored.zero_points && scales.rank() == 2)
      stored.zero_points =
          converted(node.builder(), unpacked(node, *stored.zero_points, stored.bits, codes.extent(1)), scales.type);
    return dequantised(node, stored, part(codes.shape, 0, 2), depth, node.input(0).type);
  };
  // ONNX Runtime takes a softmax of the chosen scores alone, whatever the attribute says.
  const bool normalises = node.flag("normalize_routing_weights") || !node.has_input(kRouterWeights);
  return Experts(node, 3, weights).lower(node.optional_input(kRouterWeights), normalises);
}

}  // namespace

void add_expert_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "MoE", lower_moe);
  table.add_to_domain(kMicrosoftDomain, "QMoE", lower_quantised_moe);
}

}  // namespace tilewright::frontend
