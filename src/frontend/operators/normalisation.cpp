// Normalisations. Their stages match the decompositions that exporters write, so that both give the same tasks.
#include <algorithm>
#include <utility>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

float epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

Tensor mean_square(const Node& node, const Tensor& x, const AxisFlags& flags) {
  return mean_of(node, mapped(node, x, [](const Expr& element) { return element * element; }), flags);
}

Tensor root_of(const Node& node, const Tensor& variance) {
  const Tensor raised = mapped(node, variance, [&](const Expr& element) { return element + epsilon_of(node); });
  return mapped(node, raised, [](const Expr& element) { return sqrt(element); });
}

struct Standardised {
  Tensor values;
  Tensor mean;
  Tensor deviation;
};

Standardised standardised(const Node& node, const Tensor& x, int first_axis) {
  const AxisFlags flags = axis_range(first_axis, x.rank(), x.rank());
  const Tensor mean = mean_of(node, x, flags);
  const Tensor centred = combined(node, Op::kSub, x, mean);
  const Tensor deviation = root_of(node, mean_square(node, centred, flags));
  return {combined(node, Op::kDiv, centred, deviation), mean, deviation};
}

Tensor with_operand(const Node& node, Op op, const Tensor& x, int input) {
  const Tensor operand = converted(node.builder(), node.widened(node.input(input)), x.type);
  require_broadcasts_to(node, operand, x.shape);
  return node.compute(x.shape, [&](const Exprs& i) { return binary(op, x(i), broadcast_at(operand, x.shape, i)); });
}

Values lower_layer_normalization(const Node& node) {
  GraphBuilder& builder = node.builder();
  const Tensor& x = node.input(0);
  const DType stash = node.element_type("stash_type", DType::kFloat32);
  if (!is_float(stash)) node.fail("the attribute 'stash_type' must be a float type");
  const Standardised standard = standardised(node, node.widened(x), node.axis("axis", x.rank(), -1));
  Tensor y = with_operand(node, Op::kMul, standard.values, 1);
  if (node.has_input(2)) y = with_operand(node, Op::kAdd, y, 2);
  y = node.rounded(y, x.type);
  if (node.output_count() == 1) return y;
  return Tensors{y, converted(builder, standard.mean, stash),
                 mapped(node, standard.deviation, [&](const Expr& deviation) { return cast(stash, 1 / deviation); })};
}

Tensor lower_rms_normalization(const Node& node) {
  node.ignore("stash_type");
  const Tensor x = node.widened(node.input(0));
  const AxisFlags flags = axis_range(node.axis("axis", x.rank(), -1), x.rank(), x.rank());
  const Tensor unit = combined(node, Op::kDiv, x, root_of(node, mean_square(node, x, flags)));
  return node.rounded(with_operand(node, Op::kMul, unit, 1), node.input(1).type);
}

// x * scale + shift, where these have the shape of the axes that follow the batch.
Tensor scaled_by_channel(const Node& node, const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const int end = std::min(1 + scale.rank(), x.rank());
  require_shape(node, scale, part(x.shape, 1, end), "the scale");
  require_shape(node, shift, scale.shape, "the bias");
  return node.compute(x.shape, [&](const Exprs& i) { return x(i) * scale(part(i, 1, end)) + shift(part(i, 1, end)); });
}

Tensor lower_instance_normalization(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  return scaled_by_channel(node, standardised(node, x, 2).values, node.input_of_rank(1, 1), node.input(2));
}

Tensor lower_group_normalization(const Node& node) {
  node.ignore("stash_type");
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const std::int64_t groups = node.integer("num_groups");
  const Expr per_group = floor_div(x.extent(1), groups);
  node.require(Expr(groups > 0) && eq(per_group * groups, x.extent(1)), "the channels of ", x, " do not divide into ",
               groups, " groups");
  const Tensor grouped = reshaped(node, x, joined({x.extent(0), groups, per_group}, part(x.shape, 2)));
  const auto scaled = [&](const Tensor& values) {
    return scaled_by_channel(node, values, node.input_of_rank(1, 1), node.input(2));
  };
  // Before opset 21 there is a scale for each group, and from then on one for each channel.
  const Tensor standard = standardised(node, grouped, 2).values;
  return node.opset() < 21 ? reshaped(node, scaled(standard), x.shape) : scaled(reshaped(node, standard, x.shape));
}

Values lower_batch_normalization(const Node& node) {
  node.ignore("spatial");  // The parameters' rank says the same.
  const float momentum = node.real("momentum", 0.9F);
  const Tensor& given = node.input_of_rank(0, 1, Node::kAnyRank);
  const Tensor x = given.rank() == 1 ? reshaped(node, given, {given.extent(0), 1}) : given;
  const auto parameter = [&](int input) {
    require_shape(node, node.input(input), node.input(1).shape, concat("input ", input));
    return converted(node.builder(), node.input(input), x.type);
  };
  Tensor mean = parameter(3);
  Tensor variance = parameter(4);
  Tensors running;
  if (node.flag("training_mode")) {
    const AxisFlags flags = replaced(axis_range(0, x.rank(), x.rank()), 1, false);
    const Tensor batch_mean = mean_of(node, x, flags);
    const Tensor batch_variance = mean_square(node, combined(node, Op::kSub, x, batch_mean), flags);
    for (const auto& [statistic, of_batch] : {std::pair{&mean, batch_mean}, {&variance, batch_variance}}) {
      const Tensor old = std::exchange(*statistic, reshaped(node, of_batch, {x.extent(1)}));
      const Tensor blend = mapped(node, Tensors{old, *statistic},
                                  [&](const Exprs& v) { return v[0] * momentum + v[1] * (1 - momentum); });
      running.push_back(converted(node.builder(), blend, node.input(3).type));
    }
  }
  const Tensor scale = mapped(node, Tensors{parameter(1), variance},
                              [&](const Exprs& v) { return v[0] / sqrt(v[1] + epsilon_of(node)); });
  const Tensor shift =
      mapped(node, Tensors{parameter(2), mean, scale}, [](const Exprs& v) { return v[0] - v[1] * v[2]; });
  running.insert(running.begin(), reshaped(node, scaled_by_channel(node, x, scale, shift), given.shape));
  return running;
}

Tensor lower_mean_variance_normalization(const Node& node) {
  const Tensor& x = node.input(0);
  const Dims axes = node.has_attribute("axes") ? node.integers("axes") : Dims{0, 2, 3};
  const AxisFlags flags =
      axes.empty() ? axis_range(0, x.rank(), x.rank()) : listed_axes(node, {axes.begin(), axes.end()}, x.rank());
  const Tensor centred = combined(node, Op::kSub, x, mean_of(node, x, flags));
  const Tensor deviation = mapped(node, mean_square(node, centred, flags),
                                  [&](const Expr& variance) { return sqrt(variance) + node.real("epsilon", 1e-9F); });
  return combined(node, Op::kDiv, centred, deviation);
}

Tensor lower_lp_normalization(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), -1);
  const std::int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) node.fail("the attribute 'p' is ", p, ", but must be 1 or 2");
  const Tensor norm =
      reduced(node, x.shape, axis_range(axis, axis + 1, x.rank()), x.rank(), [&](const ReductionSite& site) {
        const Expr element = x(site.at);
        return p == 1 ? sum(site.axes, abs(element)) : sqrt(sum(site.axes, element * element));
      });
  return mapped(node, Tensors{x, norm}, [](const Exprs& v) { return v[0] / select(eq(v[1], 0), 1, v[1]); });
}

Tensor lower_lrn(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const std::int64_t size = node.integer("size");
  if (size < 1) node.fail("the attribute 'size' must be positive");
  const float beta = node.real("beta", 0.75F);
  return node.compute(x.shape, [&](const Exprs& i) {
    const Expr tap = axis("r0", size);
    const Expr channel = i[1] + tap - (size - 1) / 2;
    const Expr neighbour = select(within(channel, x.extent(1)), x(replaced(i, 1, channel)), 0);
    const Expr energy = sum({tap}, neighbour * neighbour) * (node.real("alpha", 1e-4F) / static_cast<float>(size)) +
                        node.real("bias", 1);
    // The usual exponent needs only square roots, which are SIMD instructions.
    return x(i) / (beta == 0.75F ? sqrt(energy) * sqrt(sqrt(energy)) : math(MathFunction::kPow, energy, beta));
  });
}

}  // namespace

void add_normalisation_operators(OperatorTable& table) {
  table.add("BatchNormalization", lower_batch_normalization);
  table.add("GroupNormalization", lower_group_normalization);
  table.add("InstanceNormalization", lower_instance_normalization);
  table.add("LayerNormalization", lower_layer_normalization, Halves::kKept);
  table.add("LpNormalization", lower_lp_normalization);
  table.add("LRN", lower_lrn);
  table.add("MeanVarianceNormalization", lower_mean_variance_normalization);
  table.add("RMSNormalization", lower_rms_normalization, Halves::kKept);
}

}  // namespace tilewright::frontend
