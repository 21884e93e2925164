// The rules for nodes that mix an image's pixels and treat all channels alike. Such a node is a constant matrix times
// the image, so the image takes the place of the weights.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "accelerator/partition/rules.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

// The fixed-point value of 1. Halves, thirds, quarters, fifths, sixths and eighths are then exact.
constexpr double kWhole = 120;
constexpr std::int64_t kLargestRepetition = 4;

// A row-major resampling matrix. Every row sums to `total`, so that a zero point is preserved.
struct Mixture {
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  std::vector<double> shares;
  double total = 1;

  double at(std::int64_t output, std::int64_t input) const { return shares[output * inputs + input]; }
};

// Multiplies the matrix by `from` along `axis`. The axis `across`, if it is given, becomes the groups.
void mix(Lowering& lowering, const Mixture& mixture, std::int64_t first_output, std::int64_t first_input,
         const Image& from, const Image& to, int axis, int across, const Epilogue& epilogue) {
  const std::int64_t outputs = to.dims[axis];
  const std::int64_t inputs = from.dims[axis];
  const std::int64_t pitch = round_up(inputs, line_channels(lowering.hardware));
  const Array matrix(lowering.is_quantised() ? DType::kInt8 : DType::kFloat32, {outputs, pitch});
  for (std::int64_t output = 0; output < outputs; ++output) {
    for (std::int64_t input = 0; input < inputs; ++input)
      matrix.set_real(output * pitch + input, mixture.at(first_output + output, first_input + input));
  }
  Draft draft{{.groups = across < 0 ? 1 : from.dims[across],
               .columns = LayerAxis::plain(outputs),
               .inputs = inputs,
               .outputs = from.dims[1],
               .input = {.column = pitch}}};
  draft.operands.input = lowering.add_constant(std::ssize(matrix.bytes()), [&](std::span<std::byte> bytes) {
    std::ranges::copy(matrix.bytes(), bytes.begin());
  });
  draft.layer.weights = lowering.bind(draft.operands.weights, from, {-1, -1, axis});
  draft.layer.output = lowering.bind(draft.operands.output, to, {-1, -1, axis});
  if (across >= 0) {
    draft.layer.weights.group = from.strides[across];
    draft.layer.output.group = to.strides[across];
  }
  const Quantisation& quantisation = from.quantisation;
  draft.sums.units = {quantisation.scale / mixture.total};
  if (quantisation.zero != 0) draft.sums.offsets = {-quantisation.zero * static_cast<double>(quantisation.scale)};
  lowering.add(std::move(draft), epilogue);
}

// Evaluates the node's own formula to find the weight of each input along an axis in each output.
Mixture resampling_of(const Network& network, const ModelNode& node, int axis) {
  const std::optional<Stage> formula = network.formula(node.outputs[0], node.inputs[0]);
  if (!formula || attribute<std::string>(node, "coordinate_transformation_mode") == "tf_crop_and_resize")
    throw Refusal{"it is cubic, antialiased or cropping", "use the mode 'nearest' or 'linear'"};
  Mixture mixture{network.dims(node.outputs[0])[axis], network.dims(node.inputs[0])[axis]};
  const Shape shape{mixture.outputs, mixture.inputs};
  const Exprs i = axes_of(shape);
  Exprs at(formula->shape.size(), 0);
  at[axis] = i[0];
  const Array shares = network.evaluate({shape, with_loads(formula->at(at), node.inputs[0], [&](const Exprs& source) {
                                           return select(eq(source[axis], i[1]), 1.0F, 0.0F);
                                         })});
  mixture.shares.assign_range(shares.elements<float>());
  return mixture;
}

// Rounding the running sum keeps each row's total exact.
Mixture in_whole_steps(Mixture mixture) {
  for (std::int64_t output = 0; output < mixture.outputs; ++output) {
    double sum = 0;
    for (double& share : std::span(mixture.shares).subspan(output * mixture.inputs, mixture.inputs)) {
      const double before = std::exchange(sum, sum + share);
      share = std::rint(sum * kWhole) - std::rint(before * kWhole);
    }
  }
  mixture.total = kWhole;
  return mixture;
}

// How often it repeats each input, or zero if it does anything else.
std::int64_t repetition_of(const Mixture& mixture) {
  const std::int64_t factor = mixture.outputs / mixture.inputs;
  if (factor * mixture.inputs != mixture.outputs || factor > kLargestRepetition) return 0;
  for (std::int64_t output = 0; output < mixture.outputs; ++output) {
    if (std::abs(mixture.at(output, output / factor) - 1) > 1e-6) return 0;
  }
  return factor;
}

// The matrix is banded, so each block of outputs multiplies only the inputs near it.
void resample(Lowering& lowering, const Mixture& exact, Image from, Image to, int axis, const Epilogue& epilogue) {
  const Mixture mixture = lowering.is_quantised() ? in_whole_steps(exact) : exact;
  int across = axis == 2 ? 3 : 2;
  if (axis == 2 && from.strides[3] == from.dims[1]) {
    from.dims[1] = to.dims[1] = from.dims[1] * from.dims[3];  // A whole row is one pixel.
    across = -1;
  }
  const std::int64_t band = std::max<std::int64_t>(4 * lowering.hardware.dim, 64);
  for (std::int64_t first = 0; first < mixture.outputs; first += band) {
    const std::int64_t count = std::min(band, mixture.outputs - first);
    std::int64_t low = mixture.inputs;
    std::int64_t high = 0;
    for (std::int64_t i = first * mixture.inputs; i < (first + count) * mixture.inputs; ++i) {
      if (mixture.shares[i] == 0) continue;
      low = std::min(low, i % mixture.inputs);
      high = std::max(high, i % mixture.inputs);
    }
    for (std::int64_t n = 0; n < from.dims[0]; ++n) {
      mix(lowering, mixture, first, low, from.sliced(0, n, 1).sliced(axis, low, high + 1 - low),
          to.sliced(0, n, 1).sliced(axis, first, count), axis, across, epilogue);
    }
  }
}

}  // namespace

void lower_global_average(Lowering& lowering, const ModelNode& node) {
  if (lower_written_out_norm(lowering, node)) return;
  const Network& network = lowering.network;
  const Dims dims = network.dims(node.inputs[0]);
  if (is_a(&node, "ReduceMean")) {
    auto axes = attribute<Dims>(node, "axes");
    if (input_of(node, 1) >= 0) axes.assign_range(network.constant(node.inputs[1]).elements<std::int64_t>());
    for (std::int64_t& axis : axes) axis = floor_mod(axis, std::ssize(dims));
    std::ranges::sort(axes);
    if (dims.size() != 4 || axes != Dims{2, 3})
      refuse("it averages the axes [", join(axes, ","), "] of ", dims.size(), ", and not an image's rows and columns");
  }
  Image from = read_image(lowering, node.inputs[0]);
  if (dims.size() == 4 && dims[3] > 1) {
    if (dims[2] > 1 && from.strides[2] != dims[3] * from.strides[3])
      refuse("the rows of its input have gaps in memory");
    from.strides[2] = from.strides[3];
    from.dims[2] *= dims[3];
  }
  const Epilogue epilogue = lowering.epilogue(node.outputs[0]);
  Image to =
      lowering.write(epilogue.result, order_with_last(network.dims(epilogue.result).size(), 1), epilogue.quantisation);
  to.dims.resize(3, 1);
  const std::int64_t pixels = from.dims[2];
  mix(lowering, {1, pixels, std::vector<double>(pixels, 1), static_cast<double>(pixels)}, 0, 0, from, to, 2, 0,
      epilogue);
}

void lower_resize(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const Dims before = network.dims(node.inputs[0]);
  const Dims after = network.dims(node.outputs[0]);
  if (before.size() != 4 || before[0] != after[0] || before[1] != after[1])
    refuse("it resizes [", join(before, ","), "] to [", join(after, ","),
           "], and not just an image's rows and columns");
  const Mixture rows = resampling_of(network, node, 2);
  const Mixture columns = resampling_of(network, node, 3);
  const Image from = read_image(lowering, node.inputs[0]);
  const AxisOrder order = order_with_last(4, 1);
  const Epilogue last =
      plain_store(node.outputs[0], lowering.given_quantisation(node.outputs[0]).value_or(from.quantisation));
  const Image to = lowering.write(last.result, order, last.quantisation);

  const std::int64_t down = repetition_of(rows);
  const std::int64_t along = repetition_of(columns);
  for (std::int64_t phase = 0; phase < down * along; ++phase)
    copy(lowering, from, to.sliced(2, phase / along, before[2], down).sliced(3, phase % along, before[3], along), 1,
         last);
  if (down * along > 0) return;
  const Image wider = lowering.allocate({before[0], before[1], before[2], after[3]}, order, from.quantisation);
  resample(lowering, columns, from, wider, 3, plain_store(last.result, from.quantisation));
  resample(lowering, rows, wider, to, 2, last);
}

}  // namespace tilewright::accelerator
