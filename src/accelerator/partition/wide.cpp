#include "accelerator/partition/wide.h"

#include <cmath>

#include "accelerator/partition/noise.h"
#include "accelerator/partition/rules.h"

namespace tilewright::accelerator {
namespace {

// Rounding loses at most half a step, so this many fill the low byte.
constexpr float kLowSteps = 254;
constexpr float kLeastPeak = 1e-30F;  // A row of zeros needs some step too.
constexpr std::int64_t kLongestSum = (std::int64_t{1} << 31) / (128 * 128) - 1;

void require_exact_sums(std::int64_t terms) {
  if (terms > kLongestSum) refuse("a sum of ", terms, " products of full bytes may overflow 32 bits");
}

// A NaN or an infinity gives its row such a step, and so reaches the results.
Stage steps_of(Lowering& lowering, const RowRounding& rounding, float levels) {
  const Shape& whole = lowering.network.whole_shape(rounding.tensor);
  Shape shape = whole;
  for (const int shared : rounding.shared) shape[shared] = 1;
  Exprs at = axes_of(shape);
  Exprs along;
  for (const int shared : rounding.shared) along.push_back(at[shared] = axis(concat("r", along.size()), whole[shared]));
  const Expr peak = reduce(Reducer::kMax, along, abs(load(DType::kFloat32, rounding.tensor, at)));
  const TensorId steps = lowering.add_host_tensor({Stage{shape, max(peak, kLeastPeak) / levels}, rounding.tensor});
  return {shape, load(DType::kFloat32, steps, axes_of(shape))};
}

// The indices match the stage's axes from the last one back.
Expr broadcast(const Stage& stage, const Exprs& indices) {
  Exprs at(indices.end() - std::ssize(stage.shape), indices.end());
  for (std::size_t i = 0; i < at.size(); ++i) at[i] = stage.shape[i].is(1) ? 0 : at[i];
  return stage.at(at);
}

// `add_pass` is told which operands' low halves to take. A share is what a step of an operand's low half is worth, or
// zero if it has none.
std::vector<WideResult::Pass> add_passes(Lowering& lowering, const Image& first, float a_share, float b_share,
                                         const std::function<void(bool, bool, const Image&)>& add_pass) {
  add_pass(false, false, first);
  std::vector<WideResult::Pass> passes{{first.address, 1}};
  for (const auto& [share, is_a] : {std::pair{a_share, true}, {b_share, false}}) {
    if (share == 0) continue;
    Image sums = first;
    sums.address = lowering.add_sums(element_count(first.dims));
    add_pass(is_a, !is_a, sums);
    passes.push_back({sums.address, share});
  }
  return passes;
}

Expr as_byte(const Expr& whole_number) { return cast(DType::kInt8, clamp(whole_number, -128.0F, 127.0F)); }

float low_share(const WideOperand& operand) { return operand.low ? 1 / kLowSteps : 0; }

}  // namespace

WideOperand read_wide(Lowering& lowering, const RowRounding& rounding) {
  const Network& network = lowering.network;
  const TensorId id = rounding.tensor;
  const bool is_unsigned = rounding.may_be_unsigned && is_a(network.producer(id), "Relu");
  const float levels = is_unsigned ? 255 : 127;
  const Quantisation quantisation{.zero = is_unsigned ? -128 : 0};
  const Stage steps = steps_of(lowering, rounding, levels);

  const Exprs at = axes_of(network.whole_shape(id));
  const Expr exact = load(DType::kFloat32, id, at) / broadcast(steps, at);
  const Expr rounded = unary(Op::kRound, exact);
  const Spread& spread = spread_of(lowering, id);
  const bool is_by_channel_rows = rounding.shared.size() == 1 && spread.channel_powers.size() > 1;
  WideOperand operand{.high = lowering.upload(id, rounding.innermost, quantisation,
                                              as_byte(rounded + static_cast<float>(quantisation.zero))),
                      .steps = steps,
                      .usual_step = (is_by_channel_rows ? std::sqrt(spread.row_peak_power) : spread.peak) / levels};
  if (rounding.splits) {
    operand.low =
        lowering.upload(id, rounding.innermost, {}, as_byte(unary(Op::kRound, (exact - rounded) * kLowSteps)));
    operand.usual_step /= kLowSteps;
  }
  return operand;
}

Image allocate_sums(Lowering& lowering, TensorId result, const AxisOrder& order) {
  const Dims dims = lowering.network.dims(result);
  return {lowering.add_sums(element_count(dims)), 0, dims, dense_strides(dims, order)};
}

void add_wide_product(Lowering& lowering, Draft draft, const Weights& weights, const WideOperand& input,
                      const Image& sums, int channel_axis) {
  const ModelNode& node = lowering.node();
  const Precision& precision = lowering.wanted_precision();
  Layer& layer = draft.layer;
  require_exact_sums(layer.rows.taps * layer.columns.taps * layer.depth(lowering.hardware));
  layer.stores_sums = true;
  const WideWeights packed = add_wide_weights(lowering, layer, weights, precision.splits_weights);
  const std::int32_t zero = input.high.quantisation.zero;
  const auto add_pass = [&](bool low_input, bool low_weights, const Image& to) {
    Draft pass = draft;
    pass.operands.input = low_input ? input.low->address : input.high.address;
    pass.operands.weights = low_weights ? packed.low : packed.high;
    pass.operands.output = to.address;
    if (zero != 0) pad_with(lowering, pass, low_input ? 0 : zero);
    lowering.add(std::move(pass), {.result = node.outputs[0]});
  };
  const float weights_share = precision.splits_weights ? 1 / kLowWeightSteps : 0;

  const Exprs at = axes_of(lowering.network.whole_shape(node.outputs[0]));
  const auto by_channel = [&](const std::vector<float>& values) {
    const Array constant = Array::of(DType::kFloat32, {std::ssize(values)}, values);
    return load(DType::kFloat32, lowering.add_host_tensor({constant}), {at[channel_axis]});
  };
  lowering.place_sums({.passes = add_passes(lowering, sums, low_share(input), weights_share, add_pass),
                       .strides = sums.strides,
                       .offset = zero == 0 ? 0.0F : by_channel(packed.totals) * static_cast<float>(-zero),
                       .unit = broadcast(input.steps, at) * by_channel(packed.scales),
                       .bias = by_channel(packed.biases)});
  const double weight_steps = precision.splits_weights ? 127 * kLowWeightSteps : 127;
  lowering.report(precision, product_noise(lowering, layer, weights, {input.usual_step, weight_steps}));
}

void add_wide_matrix_product(Lowering& lowering, const ModelNode& node,
                             const std::function<void(const Image&, const Image&, const Image&)>& add_pass) {
  const Network& network = lowering.network;
  const Precision& precision = lowering.wanted_precision();
  const auto last_axis = [&](TensorId id) { return static_cast<int>(network.dims(id).size()) - 1; };
  const auto [left, right] = std::pair(node.inputs[0], node.inputs[1]);
  require_exact_sums(network.dims(left).back());
  const WideOperand a = read_wide(lowering, {left, last_axis(left), {last_axis(left)}, precision.splits_inputs});
  const WideOperand b =
      read_wide(lowering, {right, last_axis(right), {last_axis(right) - 1}, precision.splits_weights});
  const TensorId result = node.outputs[0];
  const Image sums = allocate_sums(lowering, result, order_with_last(last_axis(result) + 1, last_axis(result)));
  const auto add_halves = [&](bool a_low, bool b_low, const Image& to) {
    add_pass(a_low ? *a.low : a.high, b_low ? *b.low : b.high, to);
  };
  const Exprs at = axes_of(network.whole_shape(result));
  lowering.place_sums({.passes = add_passes(lowering, sums, low_share(a), low_share(b), add_halves),
                       .strides = sums.strides,
                       .unit = broadcast(a.steps, at) * broadcast(b.steps, at)});
  lowering.report(precision, rounding_noise(spread_of(lowering, left), a.usual_step) +
                                 rounding_noise(spread_of(lowering, right), b.usual_step));
}

}  // namespace tilewright::accelerator
