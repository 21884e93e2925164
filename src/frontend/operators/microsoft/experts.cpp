// ONNX Runtime's mixtures of experts. Each token goes through the few feed-forward networks that its router scores
// best.
#include <cmath>

#include "frontend/operators/calls.h"
#include "frontend/operators/microsoft/block_quantised.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/storage_types.h"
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
    node_.ignore("use_sparse_mixer");  // ONNX Runtime's CPU kernels route in the usual way whatever it says.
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

enum QuantisedInput : std::uint8_t { kZeroPoints = 11, kRouterWeights = 14, kGlobalScales = 15 };

std::int64_t weight_bits(const Node& node, int layer) {
  return node.integer(concat("fc", layer + 1, "_expert_weight_bits"), node.integer("expert_weight_bits", 4));
}

bool is_prepacked(const Node& node) { return node.integer("weights_prepacked", 0) > 0; }

// Prepacked weights may state their shape as [expert, input, output / 2], but their bytes do not follow it.
Tensor prepacked_codes(const Node& node, int layer, const Expr& depth) {
  const Shape rows = part(node.input_of_rank(3 + 3 * layer, 3).shape, 0, 2);
  const Tensor shape = shape_tensor(node, joined(rows, {ceil_div(depth, 2)}));
  return unpacked(node, node.apply("Reshape", {node.input(2 + 3 * layer), shape}), 4, depth);
}

// CUTLASS's layout for Ampere has tiles of 4 outputs by 64 inputs, in which each 32 inputs are transposed as 4 by 8.
Tensor untiled(const Node& node, const Tensor& codes) {
  const Expr groups = floor_div(codes.extent(1), 4);
  const Expr tiles = floor_div(codes.extent(2), 64);
  require_shape(node, codes, {codes.extent(0), 4 * groups, 64 * tiles}, "a prepacked layer");
  const Tensor tiled = reshaped(node, codes, {codes.extent(0) * groups, tiles, 4, 2, 8, 4});
  return reshaped(node, transposed(node, tiled, {0, 2, 1, 3, 5, 4}), codes.shape);
}

Tensor integer_weights(const Node& node, int layer, const Expr& depth) {
  Tensor codes = node.input_of_rank(2 + 3 * layer, 3);
  const Tensor& scales = node.input_of_rank(3 + 3 * layer, 2, 3);
  const Expr block = scales.rank() == 2 ? depth : floor_div(depth, scales.extent(2));
  if (!block.as_integer()) node.fail("the width of its input must be fixed");
  if (is_prepacked(node)) {
    if (weight_bits(node, layer) != 4) node.fail("prepacked weights must have 4 bits");
    codes = packed(node, untiled(node, prepacked_codes(node, layer, depth)), 4);
  }
  BlockQuantised stored{codes, scales, node.optional_input(kZeroPoints + layer), weight_bits(node, layer),
                        block->integer};
  if (stored.bits == 3) {
    // Kernels read packed weights of 4 bits, and would widen these to 8.
    if (stored.zero_points) node.fail("weights of 3 bits take no zero points");
    const Tensor centred = mapped(node, unpacked(node, codes, 3, depth), [](const Expr& code) { return code + 4; });
    stored.codes = packed(node, centred, 4);
    stored.bits = 4;
  }
  // With one block, neighbouring columns' zero points share their bytes.
  if (stored.zero_points && scales.rank() == 2)
    stored.zero_points =
        converted(node.builder(), unpacked(node, *stored.zero_points, stored.bits, codes.extent(1)), scales.type);
  return dequantised(node, stored, part(codes.shape, 0, 2), depth, node.input(0).type);
}

// MXFP4 or NVFP4: floats of 4 bits, with one of 8 bits for each block and perhaps a float32 for each expert.
Tensor small_float_weights(const Node& node, int layer, const Expr& depth, std::int64_t block) {
  if (!is_prepacked(node) || weight_bits(node, layer) != 4 || layer > 1) {
    node.fail("weights in small floats need 'weights_prepacked' to be 1, 4 bits, and no third layer");
  }
  node.ignore("accuracy_level");
  const Tensor codes = prepacked_codes(node, layer, depth);
  const Tensor& scales = node.input(3 + 3 * layer);
  const std::optional<Tensor> of_expert = node.optional_input(kGlobalScales + layer);
  require_shape(node, scales, replaced(codes.shape, 2, ceil_div(depth, block)), "a layer's table of scales");
  if (of_expert) require_shape(node, *of_expert, {codes.extent(0)}, "a layer's list of global scales");
  return node.compute(codes.shape, [&](const Exprs& i) {
    const auto real = [&](const Expr& stored) { return cast(node.input(0).type, as_number(node, stored)); };
    const Expr weight =
        real(bitcast(DType::kFloat4E2M1, codes(i))) * real(scales(replaced(i, 2, floor_div(i[2], block))));
    return of_expert ? weight * real((*of_expert)({i[0]})) : weight;
  });
}

Tensor lower_quantised_moe(const Node& node) {
  const std::string format = node.choice("quant_type", {"int", "fp4", "nvfp4"});
  node.ignore("block_size");  // The scales tell.
  const auto weights = [&](int layer, const Expr& depth) {
    return format == "int" ? integer_weights(node, layer, depth)
                           : small_float_weights(node, layer, depth, format == "fp4" ? 32 : 16);
  };
  // ONNX Runtime's usual kernel takes a softmax of the chosen scores alone, whatever the attribute says. Its kernel for
  // prepacked and 3-bit weights obeys the attribute, but never rescales the router's own weights.
  const bool has_own_shares = node.has_input(kRouterWeights);
  const bool is_asked = node.flag("normalize_routing_weights");
  const bool is_usual = !is_prepacked(node) && weight_bits(node, 0) != 3 && weight_bits(node, 1) != 3;
  if (!is_usual && node.flag("use_sparse_mixer"))
    node.fail("with such weights, the attribute 'use_sparse_mixer' must be 0");
  const bool normalises = is_usual ? is_asked || !has_own_shares : is_asked && !has_own_shares;
  return Experts(node, 3, weights).lower(node.optional_input(kRouterWeights), normalises);
}

}  // namespace

void add_expert_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "MoE", lower_moe);
  table.add_to_domain(kMicrosoftDomain, "QMoE", lower_quantised_moe);
}

}  // namespace tilewright::frontend
