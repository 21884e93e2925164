// The rules for nodes that have weights.
#include <algorithm>
#include <numeric>
#include <utility>

#include "accelerator/partition/constants.h"
#include "accelerator/partition/rules.h"
#include "accelerator/partition/wide.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

std::vector<double> bias_of(const Network& network, TensorId id, std::int64_t count, double factor = 1) {
  std::vector<double> bias;
  for (std::int64_t i = 0; id >= 0 && i < count; ++i)
    bias.push_back(factor * network.constant(id).real_at(i % network.constant(id).size()));
  return bias;
}

// A convolution in ONNX's terms.
struct Convolution {
  LayerAxis rows;
  LayerAxis columns;
  std::int64_t groups = 1;
  // By the output channel, the input channel within its group, and the tap.
  std::function<float(std::int64_t, std::int64_t, std::int64_t)> weight;
  std::vector<float> scales;
  std::vector<double> bias;
  std::vector<float> input_means;
};

// Groups that are narrower than the array are merged into one with block-diagonal weights.
Layer grouped_layer(std::int64_t groups, std::int64_t inputs, std::int64_t outputs, std::int64_t dim) {
  if (groups > 1 && inputs == outputs && dim % (inputs / groups) == 0)
    return {.kind = LayerKind::kDiagonal, .inputs = inputs, .outputs = outputs};
  std::int64_t together = std::clamp<std::int64_t>(dim / (inputs / groups), 1, groups);
  while (groups % together != 0) --together;
  return {.groups = groups / together, .inputs = inputs / groups * together, .outputs = outputs / groups * together};
}

// The weights refer to `convolution`.
std::pair<Draft, Weights> draft_of(const Lowering& lowering, const Convolution& convolution, const Image& input,
                                   const Image& output, const std::optional<Image>& addend = {}) {
  const std::int64_t group_inputs = input.dims[1] / convolution.groups;
  const std::int64_t group_outputs = output.dims[1] / convolution.groups;
  const std::int64_t dim = lowering.hardware.dim;
  Draft draft{grouped_layer(convolution.groups, input.dims[1], output.dims[1], dim)};
  Layer& layer = draft.layer;
  layer.batch = input.dims[0];
  layer.rows = convolution.rows;
  layer.columns = convolution.columns;
  const auto bind = [&](std::uint64_t& operand, const Image& image, std::int64_t channels) {
    Strides strides = lowering.bind(operand, image, pixel_axes(image));
    strides.group = channels;
    return strides;
  };
  layer.input = bind(draft.operands.input, input, layer.inputs);
  layer.output = bind(draft.operands.output, output, layer.outputs);
  if (addend) layer.addend = bind(draft.operands.addend, *addend, layer.outputs);

  // The sizes are far below 2^32, and narrow divisions are quicker.
  const auto depth = static_cast<std::uint32_t>(layer.depth(lowering.hardware));
  const auto weight = [=, &convolution](std::int64_t channel, std::int64_t row) {
    const auto narrow_row = static_cast<std::uint32_t>(row);
    std::int64_t source = narrow_row % depth;
    if (convolution.groups > 1) {
      source += layer.kind == LayerKind::kDiagonal ? channel / dim * dim : channel / layer.outputs * layer.inputs;
      source -= channel / group_outputs * group_inputs;
    }
    return source >= 0 && source < group_inputs ? convolution.weight(channel, source, narrow_row / depth) : 0.0F;
  };
  return {draft, {weight, convolution.scales, convolution.bias, convolution.input_means}};
}

void convolve(Lowering& lowering, const Convolution& convolution, const Image& input, const Image& output,
              const Epilogue& epilogue) {
  auto [draft, weights] = draft_of(lowering, convolution, input, output, epilogue.addend);
  add_weights(lowering, draft, weights, input.quantisation, epilogue.affine);
  lowering.add(std::move(draft), epilogue);
}

// A window's pixels must share their step, so only a pointwise layer has one for each pixel.
void convolve_wide(Lowering& lowering, const ModelNode& node, const Convolution& convolution) {
  const std::size_t rank = lowering.network.dims(node.inputs[0]).size();
  std::vector<int> shared(Layer{.rows = convolution.rows, .columns = convolution.columns}.is_pointwise() ? 1
                                                                                                         : rank - 1);
  std::iota(shared.begin(), shared.end(), 1);
  const WideOperand input =
      read_wide(lowering, {node.inputs[0], 1, shared, lowering.wanted_precision().splits_inputs, true});
  const Image sums = allocate_sums(lowering, node.outputs[0], order_with_last(rank, 1));
  auto [draft, weights] = draft_of(lowering, convolution, input.high, sums);
  add_wide_product(lowering, std::move(draft), weights, input, sums, 1);
}

// The node's input, or that of a Pad before it which can be folded into the convolution.
Image read_padded(Lowering& lowering, const ModelNode& node, Convolution& convolution) {
  const Network& network = lowering.network;
  const ModelNode* pad = lowering.waiting_pad(node);
  if (pad == nullptr) return read_image(lowering, node.inputs[0]);
  std::pair<std::int64_t, std::int64_t> before;
  try {
    before = zero_padding_of(network, *pad);
  } catch (const Refusal&) {
    return read_image(lowering, node.inputs[0]);
  }
  const Image input = read_image(lowering, pad->inputs[0]);
  convolution.rows.input = input.dims.size() == 4 ? input.dims[2] : 1;
  convolution.columns.input = input.dims.back();
  convolution.rows.before += before.first;
  convolution.columns.before += before.second;
  lowering.absorb(*pad);
  return input;
}

Image write_image(Lowering& lowering, const Epilogue& epilogue) {
  return lowering.write(epilogue.result, order_with_last(lowering.network.dims(epilogue.result).size(), 1),
                        epilogue.quantisation);
}

Dims taps_of(const Dims& weights) {
  if (weights.size() > 4) refuse("it has ", weights.size() - 2, " spatial axes, and the most is 2");
  return {weights.begin() + 2, weights.end()};
}

// One phase of a transposed convolution (the outputs at `phase` modulo the stride) as an ordinary window, with the taps
// that it uses.
std::pair<LayerAxis, Dims> phase_of(const LayerAxis& transposed, std::int64_t phase) {
  const auto& [input, output, kernel, stride, dilation, before] = transposed;
  Dims taps;
  for (std::int64_t tap = kernel; tap-- > 0;) {
    if (floor_mod(phase + before - tap * dilation, stride) == 0) taps.push_back(tap);
  }
  if (taps.empty()) return {{input, ceil_div(output - phase, stride)}, {-1}};
  return {{input, ceil_div(output - phase, stride), std::ssize(taps), 1, dilation / std::gcd(stride, dilation),
           (taps.front() * dilation - phase - before) / stride},
          taps};
}

// Flatten orders an image as NCHW, but memory holds NHWC. Permuting the weights' rows to match saves a transpose.
std::optional<Image> read_shuffled(Lowering& lowering, TensorId id, Dims& source_of) {
  const Dims dims = lowering.network.dims(id);
  if (dims.size() != 2 || !lowering.is_resident(id) || lowering.resident_image(id)) return std::nullopt;
  const Placement& placement = lowering.use(id);
  const Array positions = lowering.network.evaluate({lowering.network.graph()[id].type.shape, placement.position});
  Dims sources(dims[1], -1);
  for (std::int64_t i = 0; i < positions.size(); ++i) {
    const std::int64_t position = positions.integer_at(i) - i / dims[1] * dims[1];
    if (position < 0 || position >= dims[1] || sources[position] != (i < dims[1] ? -1 : i % dims[1]))
      return std::nullopt;
    sources[position] = i % dims[1];
  }
  source_of = std::move(sources);
  return Image{placement.address, 0, dims, {dims[1], 1}, placement.quantisation};
}

void multiply_by_constant(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const Array& matrix = network.constant(node.inputs[1]);
  if (matrix.dims().size() != 2)
    refuse("its constant has the shape [", join(matrix.dims(), ","), "], and must be a matrix");
  const bool is_by_rows = attribute<std::int64_t>(node, "transB") != 0;
  const std::int64_t depth = matrix.dims()[is_by_rows ? 1 : 0];
  const std::int64_t channels = matrix.dims()[is_by_rows ? 0 : 1];
  const TensorId bias = input_of(node, 2);
  if (bias >= 0 && !network.dims(bias).empty() && element_count(network.dims(bias)) != network.dims(bias).back())
    refuse("its bias has the shape [", join(network.dims(bias), ","), "], and must be one row");
  const float alpha = attribute(node, "alpha", 1.0F);

  Dims source_of(depth);
  std::iota(source_of.begin(), source_of.end(), 0);
  const bool transposes = attribute<std::int64_t>(node, "transA") != 0;
  const std::optional<Image> shuffled =
      transposes || lowering.wants_wide() ? std::nullopt : read_shuffled(lowering, node.inputs[0], source_of);
  const std::span values = matrix.elements<float>();
  Weights weights{[&](std::int64_t channel, std::int64_t row) {
                    return alpha *
                           values[is_by_rows ? channel * depth + source_of[row] : source_of[row] * channels + channel];
                  },
                  given_scales(lowering, node.inputs[1], is_by_rows ? 0 : 1, channels, channels),
                  bias_of(network, bias, channels, attribute(node, "beta", 1.0F))};
  const std::vector<float> means = transposes ? std::vector<float>{} : means_of(lowering, depth);
  for (std::size_t row = 0; row < means.size(); ++row) weights.input_means.push_back(means[source_of[row]]);
  for (float& scale : weights.scales) scale *= alpha != 0 ? std::abs(alpha) : 1;

  const int last = static_cast<int>(network.dims(node.inputs[0]).size()) - 1;
  if (lowering.wants_wide()) {
    const WideOperand wide =
        read_wide(lowering, {node.inputs[0], last, {last}, lowering.wanted_precision().splits_inputs, true});
    const Image sums = allocate_sums(lowering, node.outputs[0], order_with_last(last + 1, last));
    return add_wide_product(lowering, pointwise(lowering, wide.high, sums, last), weights, wide, sums, last);
  }
  const Image input = shuffled ? *shuffled : read_matrix(lowering, node.inputs[0], transposes, true);
  const Epilogue epilogue = lowering.epilogue(node.outputs[0], {.channel_axis = weights.scales.empty() ? last : -1});
  const Image output = lowering.write(epilogue.result, order_with_last(last + 1, last), epilogue.quantisation);
  Draft draft = pointwise(lowering, input, output, last, epilogue.addend);
  transpose_input_if_needed(draft.layer, input);
  add_weights(lowering, draft, weights, input.quantisation, epilogue.affine);
  lowering.add(std::move(draft), epilogue);
}

// The scales that a convolution's model gives, for the groups that its layer will have.
std::vector<float> convolution_scales(const Lowering& lowering, const ModelNode& node, int axis) {
  const std::int64_t channels = lowering.network.dims(node.outputs[0])[1];
  const Layer layer = grouped_layer(attribute<std::int64_t>(node, "group", 1), lowering.network.dims(node.inputs[0])[1],
                                    channels, lowering.hardware.dim);
  return given_scales(lowering, node.inputs[1], axis, channels, layer.outputs);
}

}  // namespace

void lower_convolution(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const Dims shape = network.dims(node.inputs[1]);
  const auto [rows, columns] = windows_of(network, node, taps_of(shape));
  const std::span values = network.constant(node.inputs[1]).elements<float>();
  const auto weight = [&, taps = rows.taps * columns.taps](std::int64_t channel, std::int64_t source,
                                                           std::int64_t tap) {
    return values[(channel * shape[1] + source) * taps + tap];
  };
  Convolution convolution{rows,
                          columns,
                          attribute<std::int64_t>(node, "group", 1),
                          weight,
                          convolution_scales(lowering, node, 0),
                          bias_of(network, input_of(node, 2), shape[0])};
  convolution.input_means = means_of(lowering, network.dims(node.inputs[0])[1]);
  if (lowering.wants_wide()) return convolve_wide(lowering, node, convolution);
  const Image input = read_padded(lowering, node, convolution);
  const Epilogue epilogue =
      lowering.epilogue(node.outputs[0], {.channel_axis = convolution.scales.empty() ? 1 : -1, .pool = true});
  convolve(lowering, convolution, input, write_image(lowering, epilogue), epilogue);
}

void lower_transposed_convolution(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const Dims shape = network.dims(node.inputs[1]);
  const auto [rows, columns] = windows_of(network, node, taps_of(shape));
  if (!attribute<Dims>(node, "output_shape").empty() || attribute<std::string>(node, "auto_pad").starts_with("SAME"))
    throw Refusal{"its padding follows from 'output_shape' or 'auto_pad'", "export it with explicit 'pads'"};
  if (rows.stride * columns.stride > kMostLayersPerNode)
    refuse("its strides would take ", rows.stride * columns.stride, " layers, and the most is ", kMostLayersPerNode);
  const auto groups = attribute<std::int64_t>(node, "group", 1);
  const std::span values = network.constant(node.inputs[1]).elements<float>();
  Convolution convolution{.groups = groups,
                          .scales = convolution_scales(lowering, node, 1),
                          .bias = bias_of(network, input_of(node, 2), groups * shape[1])};
  const Image input = read_image(lowering, node.inputs[0]);
  const Epilogue epilogue = lowering.epilogue(node.outputs[0], {.channel_axis = convolution.scales.empty() ? 1 : -1});
  const Image output = write_image(lowering, epilogue);

  for (std::int64_t y = 0; y < std::min(rows.stride, rows.output); ++y) {
    for (std::int64_t x = 0; x < std::min(columns.stride, columns.output); ++x) {
      Dims row_taps;
      Dims column_taps;
      std::tie(convolution.rows, row_taps) = phase_of(rows, y);
      std::tie(convolution.columns, column_taps) = phase_of(columns, x);
      convolution.weight = [&](std::int64_t channel, std::int64_t source, std::int64_t tap) {
        const std::int64_t r = row_taps[tap / std::ssize(column_taps)];
        const std::int64_t s = column_taps[tap % std::ssize(column_taps)];
        const std::int64_t pair = (channel / shape[1] * (shape[0] / groups) + source) * shape[1] + channel % shape[1];
        return r < 0 || s < 0 ? 0 : values[(pair * rows.taps + r) * columns.taps + s];
      };
      const auto in_phase = [&](const Image& image) {
        const Image part = image.sliced(shape.size() - 1, x, convolution.columns.output, columns.stride);
        return shape.size() == 4 ? part.sliced(2, y, convolution.rows.output, rows.stride) : part;
      };
      Epilogue part = epilogue;
      part.addend = epilogue.addend.transform(in_phase);
      convolve(lowering, convolution, input, in_phase(output), part);
    }
  }
}

void lower_matrix_product(Lowering& lowering, const ModelNode& node) {
  (lowering.network.is_constant(node.inputs[1]) ? multiply_by_constant : multiply_activations)(lowering, node);
}

void lower_average_pool(Lowering& lowering, const ModelNode& node) {
  const Dims dims = lowering.network.dims(node.inputs[0]);
  const auto kernel = attribute<Dims>(node, "kernel_shape");
  const auto [rows, columns] = windows_of(lowering.network, node, kernel);
  taps_of(dims);
  if ((rows.is_padded() || columns.is_padded()) &&
      (attribute<std::int64_t>(node, "count_include_pad") == 0 || attribute<std::int64_t>(node, "ceil_mode") != 0)) {
    throw Refusal{"its windows at the edges average fewer elements than the others",
                  "export it with count_include_pad=1 and ceil_mode=0"};
  }
  const float share = 1 / static_cast<float>(element_count(kernel));
  Convolution convolution{rows, columns, dims[1], [&](std::int64_t, std::int64_t, std::int64_t) { return share; }};
  const Image input = read_padded(lowering, node, convolution);
  const Epilogue epilogue = lowering.epilogue(node.outputs[0]);
  convolve(lowering, convolution, input, write_image(lowering, epilogue), epilogue);
}

void lower_affine(Lowering& lowering, const ModelNode& node) {
  const TensorId source = lowering.network.variables(node).front();
  const std::optional<Image> input = lowering.resident_image(source);
  const int channel_axis = input && !input->dims.empty() ? input->order().back() : -1;
  const std::optional<Affine> affine = channel_axis >= 0 ? lowering.affine_of(node, channel_axis) : std::nullopt;
  if (!affine) refuse("it is neither a sum of two tensors nor linear with one constant for each channel");
  if (!lowering.feeds_array(node))
    throw Refusal{"no layer needs its result, and the CPU does it as it converts", "", true};
  const Epilogue epilogue = lowering.epilogue(node.outputs[0]);
  const Image output = lowering.write(epilogue.result, input->order(), epilogue.quantisation);
  Draft draft = pointwise(lowering, lowering.read(source, channel_axis), output, channel_axis);
  draft.layer.kind = LayerKind::kDiagonal;
  const auto identity = [&](std::int64_t channel, std::int64_t row) {
    return channel % lowering.hardware.dim == row ? 1.0F : 0.0F;
  };
  add_weights(lowering, draft, {identity}, input->quantisation, affine);
  lowering.add(std::move(draft), epilogue);
}

}  // namespace tilewright::accelerator
