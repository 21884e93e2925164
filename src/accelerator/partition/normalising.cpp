#include "accelerator/partition/normalising.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "accelerator/partition/rules.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr double kLargestSum = 2e9;  // A margin below 2^31, for the rounding of the constants.

// GELU(x) is about x * (1 - (1 - x / kGeluEnd)^2 / 2) from 0 to kGeluEnd, within 0.024. The constants of Gemmini's
// library have a jump at 0 instead, which costs small values a tenth of their size.
constexpr double kGeluEnd = 2.4;
// As in Gemmini's library: exp(x) is about kExpA * (x + kExpB)^2 + kExpC from -ln 2 to 0.
constexpr double kExpA = 0.3585, kExpB = 1.353, kExpC = 0.344;

std::int32_t whole(double value) { return static_cast<std::int32_t>(std::lrint(value)); }

// How elements become sums that stand for multiples of `unit`.
struct Magnifier {
  float load_scale = 1;  // Below 1 only if the elements are already too fine.
  double weight = 1;
  double unit = 1;
};

Magnifier magnifier_for(double step, double finest_unit) {
  const auto load_scale = static_cast<float>(std::min(step / finest_unit, 1.0));
  const double weight = std::clamp(std::floor(step / finest_unit), 1.0, 127.0);
  return {load_scale, weight, step / (load_scale * weight)};
}

// `result_unit` is what the function's result stands for before the store scales it.
void add_function(Lowering& lowering, Draft draft, const Magnifier& magnifier, double result_unit,
                  const Epilogue& epilogue) {
  if (epilogue.stored.zero != 0) {
    throw Refusal{
        concat("its result has the zero point ", epilogue.stored.zero, " in int8, and the normaliser adds none"),
        "quantise its result symmetrically"};
  }
  Layer& layer = draft.layer;
  layer.kind = LayerKind::kDiagonal;
  layer.weights.column = round_up(layer.outputs, line_channels(lowering.hardware));
  const std::int64_t depth = layer.depth(lowering.hardware);
  draft.operands.weights = lowering.add_constant(depth * layer.weights.column, [&](std::span<std::byte> bytes) {
    for (std::int64_t channel = 0; channel < layer.outputs; ++channel)
      bytes[channel % depth * layer.weights.column + channel] = static_cast<std::byte>(whole(magnifier.weight));
  });
  draft.operands.input_scale = magnifier.load_scale;
  draft.sums.units = {result_unit};
  lowering.add(std::move(draft), epilogue);
}

}  // namespace

void require_later_layer(const Lowering& lowering, const ModelNode& node) {
  if (!lowering.feeds_array(node)) throw Refusal{"no layer needs its result, and the CPU is more exact", "", true};
}

AxisOrder order_ending_in(const Image& image, int axis) {
  AxisOrder order = image.order();
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

TensorId other_input(const ModelNode& node, TensorId id) { return node.inputs[node.inputs[0] == id ? 1 : 0]; }

// Some opsets make the node span the later axes too, so the rows are counted in the statistics that it was lowered to.
int normalised_axis(const Network& network, const ModelNode& node) {
  const Dims dims = network.dims(node.inputs[0]);
  std::int64_t rows = element_count(dims);
  for (TensorId id = node.first_tensor; id < node.end_tensor; ++id) {
    if (!network.is_constant(id)) rows = std::min(rows, element_count(network.dims(id)));
  }
  const auto axis = static_cast<int>(floor_mod(attribute<std::int64_t>(node, "axis", -1), std::ssize(dims)));
  if (rows * dims[axis] != element_count(dims)) refuse("it normalises over several axes of [", join(dims, ","), "]");
  return axis;
}

void add_gelu(Lowering& lowering, const Image& from, const Image& to, int axis, const Epilogue& epilogue) {
  // The result for x is at most x / unit times 2 * c.
  const Quantisation& input = from.quantisation;
  const double largest = (128.0 + std::abs(input.zero)) * input.scale;
  const Magnifier magnifier = magnifier_for(input.scale, std::cbrt(largest * 2 * kGeluEnd * kGeluEnd / kLargestSum));
  const double unit = magnifier.unit;
  const std::int32_t end = std::max(whole(kGeluEnd / unit), 1);
  Draft draft = pointwise(lowering, from, to, axis);
  draft.layer.function = StoreFunction::kGelu;
  draft.operands.constants = {.b = -end, .c = -end * end};
  const double result_unit = unit / (2.0 * draft.operands.constants.c);
  if (input.zero != 0) draft.sums.offsets = {-input.zero * (input.scale / unit) * result_unit};
  add_function(lowering, std::move(draft), magnifier, result_unit, epilogue);
}

void add_softmax(Lowering& lowering, const Image& from, TensorId mask, const Image& to, int axis,
                 const Epilogue& epilogue) {
  // Each term of a row's sum is at most 1 / (kExpA * unit^2). And 65536 / ln2 is rounded, so ln2 must stay small.
  constexpr double kLargestLn2 = 512;
  const auto terms = static_cast<double>(from.dims[axis]);
  const Magnifier magnifier = magnifier_for(
      from.quantisation.scale, std::max(std::sqrt(terms / kExpA / kLargestSum), std::numbers::ln2 / kLargestLn2));
  const double unit = magnifier.unit;
  std::optional<Image> addend;
  if (mask >= 0) addend = read_mask(lowering, mask, from.dims, axis, unit);
  Draft draft = pointwise(lowering, from, to, axis, addend);
  draft.layer.function = StoreFunction::kSoftmax;
  draft.layer.adds_sums = addend.has_value();
  const std::int32_t ln2 = std::max(whole(std::numbers::ln2 / unit), 1);
  draft.operands.constants = {.b = whole(kExpB / unit),
                              .c = std::max(whole(kExpC / (kExpA * unit * unit)), 1),
                              .ln2 = ln2,
                              .inverse_ln2 = whole(65536.0 / ln2)};
  add_function(lowering, std::move(draft), magnifier, 1.0 / 127, epilogue);
}

void add_standardising(Lowering& lowering, const Image& from, double epsilon, const Image& to, int axis,
                       const Epilogue& epilogue) {
  // A deviation is usually some 30 steps, which this changes by 1%.
  constexpr double kNegligibleSquaredSteps = 16;
  const double step = from.quantisation.scale;
  if (epsilon > kNegligibleSquaredSteps * step * step)
    refuse("its epsilon of ", epsilon, " matters for values up to ", 127 * step, ", and the normaliser has none");
  // Elements deviate by at most 128, and the squares of a whole row are summed.
  const double weight = std::sqrt(kLargestSum / static_cast<double>(from.dims[axis])) / 128;
  Draft draft = pointwise(lowering, from, to, axis);
  draft.layer.function = StoreFunction::kLayerNorm;
  add_function(lowering, std::move(draft), magnifier_for(1, 1 / weight), 1, epilogue);
}

}  // namespace tilewright::accelerator
