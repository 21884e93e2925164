// The rules for nodes that multiply nothing: views, and data that only passes through the accumulator.
#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "accelerator/partition/rules.h"
#include "ir/algebra.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr std::int64_t kLargestPool = 3;

bool are_equal(const Quantisation& a, const Quantisation& b) { return a == b && a.is_given; }

// The accumulator holds the input's integers. If the result has the same scale and zero point, they need no
// requantising.
void add_copy(Lowering& lowering, Draft draft, const Quantisation& input, Epilogue epilogue) {
  draft.layer.kind = LayerKind::kCopy;
  if (are_equal(input, epilogue.stored) && !epilogue.table && !epilogue.relu) {
    epilogue.stored = {};
  } else {
    draft.sums.units = {input.scale};
    if (input.zero != 0) draft.sums.offsets = {-input.zero * static_cast<double>(input.scale)};
  }
  lowering.add(std::move(draft), epilogue);
}

// The axis order of the node's first input that has the output's rank and can be read without a conversion.
AxisOrder order_for(Lowering& lowering, const ModelNode& node) {
  const std::size_t rank = lowering.network.dims(node.outputs[0]).size();
  if (rank == 0) refuse("its result is a scalar");
  for (const TensorId id : lowering.network.variables(node)) {
    const std::optional<Image> image = lowering.resident_image(id);
    if (image && image->dims.size() == rank && image->strides[image->order().back()] == 1 &&
        (is_a(&node, "Concat") || image->dims == lowering.network.dims(node.outputs[0]))) {
      return image->order();
    }
  }
  throw Refusal{"no input lies in memory in a way that the accelerator can read", "", true};
}

Quantisation given_or(const Lowering& lowering, TensorId id, const Quantisation& otherwise) {
  return lowering.given_quantisation(id).value_or(otherwise);
}

// A scaled load rounds, but the array multiplies exactly. So an addition becomes a convolution of two taps, whose
// integer weights best approximate the ratio of the two scales.
void add_in_array(Lowering& lowering, Draft& draft, const Quantisation& a, const Quantisation& b, bool subtracts) {
  const double larger = std::max(a.scale, b.scale);
  const auto error_of = [&](int steps) {
    const double smaller = std::min(a.scale, b.scale) / larger * steps;
    return std::abs(smaller - std::rint(smaller)) / steps;
  };
  const double unit = larger / std::ranges::min(std::views::iota(1, 128), {}, error_of);
  const std::array weights{std::rint(a.scale / unit), std::rint(b.scale / unit) * (subtracts ? -1 : 1)};
  Layer& layer = draft.layer;
  layer.kind = LayerKind::kDiagonal;
  layer.is_paired = true;
  layer.addend.reset();
  layer.rows = {.input = 2, .taps = 2};
  const std::int64_t depth = layer.depth(lowering.hardware);
  layer.weights.column = round_up(layer.outputs, line_channels(lowering.hardware));
  draft.operands.weights = lowering.add_constant(2 * depth * layer.weights.column, [&](std::span<std::byte> bytes) {
    for (std::int64_t i = 0; i < 2 * layer.outputs; ++i) {
      const auto [tap, channel] = std::div(i, layer.outputs);
      bytes[(tap * depth + channel % depth) * layer.weights.column + channel] =
          static_cast<std::byte>(static_cast<int>(weights[tap]));
    }
  });
  draft.sums.units = {unit};
  if (a.zero != 0 || b.zero != 0) draft.sums.offsets = {-unit * (a.zero * weights[0] + b.zero * weights[1])};
}

// Both are rescaled to the larger scale as they load, so that neither saturates.
void add_in_accumulator(Draft& draft, const Quantisation& a, const Quantisation& b, bool subtracts) {
  const float unit = std::max(a.scale, b.scale);
  Operands& operands = draft.operands;
  draft.layer.kind = LayerKind::kCopy;
  operands.input_scale = a.scale / unit;
  operands.addend_scale = b.scale / unit * (subtracts ? -1.0F : 1.0F);
  draft.sums.units = {unit};
  const auto loaded = [](std::int32_t zero, float scale) { return std::rint(static_cast<float>(zero) * scale); };
  if (a.zero != 0 || b.zero != 0)
    draft.sums.offsets = {-unit * (loaded(a.zero, operands.input_scale) + loaded(b.zero, operands.addend_scale))};
}

void lower_sum(Lowering& lowering, const ModelNode& node) {
  const Dims dims = lowering.network.dims(node.outputs[0]);
  const AxisOrder order = order_for(lowering, node);
  const auto read = [&](TensorId id) {
    return repeated(lowering.read(id, repeated_innermost(lowering.network.dims(id), dims, order.back())), dims);
  };
  refuse_masks(lowering, node);
  const Image a = read(node.inputs[0]);
  const Image b = read(node.inputs[1]);
  const Epilogue epilogue = lowering.epilogue(node.outputs[0]);
  add_images(lowering, a, b, is_a(&node, "Sub"), lowering.write(epilogue.result, order, epilogue.quantisation),
             order.back(), epilogue);
}

// Copies one tensor into the epilogue's result, in the same order.
void copy_through(Lowering& lowering, const ModelNode& node, TensorId source, const Epilogue& epilogue) {
  const AxisOrder order = order_for(lowering, node);
  const Image from = lowering.read(source, order.back());
  copy(lowering, from, lowering.write(epilogue.result, order, epilogue.quantisation), order.back(), epilogue);
}

// A copy whose rows and columns are windows of one tap, and so may be padded.
Draft windowed_copy(const Lowering& lowering, const Image& from, const Image& to, const LayerAxis& rows,
                    const LayerAxis& columns) {
  Draft draft{
      {.batch = from.dims[0], .rows = rows, .columns = columns, .inputs = from.dims[1], .outputs = from.dims[1]}};
  draft.layer.input = lowering.bind(draft.operands.input, from, pixel_axes(from));
  draft.layer.output = lowering.bind(draft.operands.output, to, pixel_axes(to));
  return draft;
}

}  // namespace

std::array<int, 3> pixel_axes(const Image& image) {
  return image.dims.size() == 4 ? std::array{0, 2, 3} : std::array{0, -1, 2};
}

Image read_image(Lowering& lowering, TensorId id) {
  const std::size_t rank = lowering.network.dims(id).size();
  if (rank != 3 && rank != 4) refuse("its input has ", rank, " axes, and an image has 3 or 4");
  return lowering.read(id, 1);
}

Draft pointwise(Lowering& lowering, const Image& input, const Image& output, int channel_axis,
                const std::optional<Image>& addend) {
  std::vector<Image> images{input, output};
  if (addend) images.push_back(*addend);
  // Coalesces the axes that are contiguous with each other in every image.
  std::vector<int> kept;
  for (const int axis : output.order()) {
    if (axis == channel_axis || output.dims[axis] == 1) continue;
    const auto continues = [&](const Image& image) {
      return image.strides[kept.back()] == image.dims[axis] * image.strides[axis];
    };
    if (!kept.empty() && std::ranges::all_of(images, continues)) {
      for (Image& image : images) image.dims[axis] *= image.dims[kept.back()];
      kept.pop_back();
    }
    kept.push_back(axis);
  }
  std::array axes{-1, -1, -1};
  if (kept.size() > axes.size())
    refuse("its tensors have ", kept.size() + 1, " separate axes in memory, and the most is 4");
  std::ranges::copy_backward(kept, axes.end());
  const auto extent = [&](int axis) { return axis < 0 ? 1 : images[1].dims[axis]; };
  Draft draft{{.batch = extent(axes[0]),
               .rows = LayerAxis::plain(extent(axes[1])),
               .columns = LayerAxis::plain(extent(axes[2])),
               .inputs = input.dims[channel_axis],
               .outputs = output.dims[channel_axis]}};
  draft.layer.input = lowering.bind(draft.operands.input, images[0], axes);
  draft.layer.output = lowering.bind(draft.operands.output, images[1], axes);
  if (addend) draft.layer.addend = lowering.bind(draft.operands.addend, images[2], axes);
  return draft;
}

int repeated_innermost(const Dims& own, const Dims& dims, int innermost) {
  const int axis = innermost - static_cast<int>(dims.size() - own.size());
  if (axis < 0 || own[axis] != dims[innermost])
    refuse("it repeats [", join(own, ","), "] along axis ", innermost, ", which is the contiguous one");
  return axis;
}

Image repeated(Image image, const Dims& dims) {
  for (std::size_t axis = 0; axis < image.dims.size(); ++axis) image.strides[axis] *= image.dims[axis] > 1 ? 1 : 0;
  image.strides.insert(image.strides.begin(), dims.size() - image.dims.size(), 0);
  image.dims = dims;
  return image;
}

void copy(Lowering& lowering, const Image& from, const Image& to, int channel_axis, const Epilogue& epilogue) {
  add_copy(lowering, pointwise(lowering, from, to, channel_axis), from.quantisation, epilogue);
}

void add_images(Lowering& lowering, const Image& a, const Image& b, bool subtracts, const Image& to, int channel_axis,
                const Epilogue& epilogue) {
  Draft draft = pointwise(lowering, a, to, channel_axis, b);
  const Layer& layer = draft.layer;
  if (lowering.is_quantised() && layer.rows.output == 1 && layer.input == layer.addend) {
    add_in_array(lowering, draft, a.quantisation, b.quantisation, subtracts);
  } else {
    add_in_accumulator(draft, a.quantisation, b.quantisation, subtracts);
  }
  lowering.add(std::move(draft), epilogue);
}

Epilogue plain_store(TensorId result, const Quantisation& quantisation) {
  return {.result = result, .stored = quantisation, .quantisation = quantisation};
}

void lower_view(Lowering& lowering, const ModelNode& node) {
  const TensorId source = node.inputs[0];
  const Placement placement = lowering.use(source);
  const Stage position{lowering.network.graph()[source].type.shape, placement.position};
  for (const TensorId id : node.outputs) {
    if (id < node.first_tensor) continue;
    const std::optional<Stage> formula = lowering.network.formula(id, source);
    if (!formula || formula->body.op() != Op::kLoad || std::ranges::any_of(formula->body->operands, reads_memory))
      refuse("it picks elements by a table of indices");
    lowering.place(id, {placement.address, position.at(formula->body->operands), placement.quantisation});
  }
}

void lower_quantise(Lowering& lowering, const ModelNode& node) {
  const std::optional<Quantisation> parameters = lowering.parameters_of(node);
  if (!parameters)
    throw Refusal{"an activation must have 8 bits and one positive scale", "quantise activations per tensor"};
  Placement placement = lowering.use(node.inputs[0]);
  if (is_a(&node, "QuantizeLinear") && placement.quantisation != *parameters)
    return copy_through(lowering, node, node.inputs[0], plain_store(node.outputs[0], *parameters));
  placement.quantisation = *parameters;
  lowering.place(node.outputs[0], placement);
}

void lower_elementwise(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const TensorIds& variables = network.variables(node);
  const TensorId source = variables.front();
  const bool adds = is_a(&node, "Add") || is_a(&node, "Sub");
  if (lower_beside_normaliser(lowering, node)) return;
  if (rule_for(node)->work == Work::kTable && !lowering.has_tables()) throw no_table_for(node, lowering.hardware);
  const bool has_constant =
      std::ranges::any_of(node.inputs, [&](TensorId id) { return id >= 0 && network.is_constant(id); });
  if (adds && (!has_constant || adds_embeddings(lowering, node))) return lower_sum(lowering, node);
  if (variables.size() > 1) refuse("the accelerator can only add two tensors, and this is their ", node.origin.op_type);

  const Quantisation input = lowering.use(source).quantisation;
  Epilogue epilogue = plain_store(node.outputs[0], given_or(lowering, node.outputs[0], input));
  epilogue.relu = is_a(&node, "Relu") && suits_relu(epilogue.stored);
  if (epilogue.relu) return copy_through(lowering, node, source, epilogue);
  if (const auto chain = lowering.has_tables() ? lowering.chain_from(source, &node) : std::nullopt) {
    for (const ModelNode* link : chain->nodes) {
      if (link != &node) lowering.absorb(*link);
    }
    return copy_through(lowering, node, source,
                        {.result = chain->result,
                         .stored = input,
                         .quantisation = lowering.quantisation_of(chain->result),
                         .table = chain});
  }
  if (is_a(&node, "Relu")) {
    throw Refusal{
        concat("its result has the zero point ", epilogue.stored.zero, " in int8, and a store clamps at 0 or -128"),
        "use hardware with extensions, such as edge16"};
  }
  if (rule_for(node)->work == Work::kTable) refuse("a table needs all its other inputs to be scalars");
  lower_affine(lowering, node);
}

void lower_concat(Lowering& lowering, const ModelNode& node) {
  const AxisOrder order = order_for(lowering, node);
  const auto rank = std::ssize(order);
  const auto axis = static_cast<std::size_t>((attribute<std::int64_t>(node, "axis") + rank) % rank);
  std::vector<Image> parts;
  for (const TensorId id : node.inputs) parts.push_back(lowering.read(id, order.back()));
  const Quantisation& first = parts.front().quantisation;
  const bool agree = std::ranges::all_of(parts, [&](const Image& part) { return are_equal(part.quantisation, first); });
  const TensorId result = node.outputs[0];
  const Epilogue epilogue =
      plain_store(result, agree ? given_or(lowering, result, first) : lowering.quantisation_of(result));
  const Image whole = lowering.write(result, order, epilogue.quantisation);
  for (std::int64_t at = 0; const Image& part : parts) {
    copy(lowering, part, whole.sliced(axis, at, part.dims[axis]), order.back(), epilogue);
    at += part.dims[axis];
  }
}

std::pair<std::int64_t, std::int64_t> zero_padding_of(const Network& network, const ModelNode& pad) {
  if (const auto mode = attribute<std::string>(pad, "mode", "constant"); mode != "constant")
    throw Refusal{concat("its mode is '", mode, "'"), "pad with zeros"};
  const TensorId fill = input_of(pad, 2);
  const double value = fill >= 0 && network.constant(fill).size() > 0 ? network.constant(fill).real_at(0)
                                                                      : attribute(pad, "value", 0.0F);
  if (value != 0) throw Refusal{concat("it pads with ", value), "pad with zeros"};
  const Dims before = network.dims(pad.inputs[0]);
  const Dims after = network.dims(pad.outputs[0]);
  Dims margins = attribute(pad, "pads", attribute<Dims>(pad, "paddings"));
  if (input_of(pad, 1) >= 0) margins.assign_range(network.constant(pad.inputs[1]).elements<std::int64_t>());
  if (const TensorId axes = input_of(pad, 3); axes >= 0) {
    const Dims listed = std::exchange(margins, Dims(2 * before.size()));
    for (std::int64_t i = 0; i < network.constant(axes).size(); ++i) {
      const std::size_t axis = (network.constant(axes).integer_at(i) + std::ssize(before)) % before.size();
      margins[axis] = listed[i];
      margins[before.size() + axis] = listed[listed.size() / 2 + i];
    }
  }
  if (before.size() < 3 || before.size() > 4 || before[0] != after[0] || before[1] != after[1] ||
      std::ranges::min(margins) < 0)
    refuse("its pads are [", join(margins, ","), "], and only an image's rows and columns can grow");
  return {before.size() == 4 ? margins[2] : 0, margins[before.size() - 1]};
}

void lower_pad(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const TensorId result = node.outputs[0];
  const auto [top, left] = zero_padding_of(network, node);
  if (network.dims(result) == network.dims(node.inputs[0])) return lowering.place(result, lowering.use(node.inputs[0]));
  const ModelNode* reader = network.only_reader(result);
  if ((is_a(reader, "Conv") || is_a(reader, "AveragePool")) && lowering.is_open(reader))
    throw Refusal{concat("it belongs with node '", reader->origin.node, "', which is on the CPU"), "", true};

  const Image from = read_image(lowering, node.inputs[0]);
  const Epilogue epilogue = plain_store(result, given_or(lowering, result, from.quantisation));
  const Image to = lowering.write(result, order_with_last(from.dims.size(), 1), epilogue.quantisation);
  const LayerAxis rows =
      from.dims.size() == 4 ? LayerAxis{.input = from.dims[2], .output = to.dims[2], .before = top} : LayerAxis{};
  Draft draft =
      windowed_copy(lowering, from, to, rows, {.input = from.dims.back(), .output = to.dims.back(), .before = left});
  if (from.quantisation.zero != 0) pad_with(lowering, draft, from.quantisation.zero);
  add_copy(lowering, std::move(draft), from.quantisation, epilogue);
}

// The padding is loaded as the lowest value, because a pooling store's own padding is zero. A large window is split: a
// 3 x 3 pool of stride 1 leaves a window that is smaller by 2.
void lower_max_pool(Lowering& lowering, const ModelNode& node) {
  const auto kernel = attribute<Dims>(node, "kernel_shape");
  if (kernel.size() != 2) refuse("it has ", kernel.size(), " spatial axes, and must have 2");
  auto [rows, columns] = windows_of(lowering.network, node, kernel);
  if (rows.taps != columns.taps || rows.stride != columns.stride || rows.stride > kLargestPool ||
      rows.dilation * columns.dilation > 1) {
    refuse("its window is ", rows.taps, "x", columns.taps, " with the stride ", rows.stride, "x", columns.stride,
           " and the dilation ", rows.dilation, "x", columns.dilation,
           ", and must be square and undilated with a stride up to 3");
  }
  const TensorId result = node.outputs[0];
  const AxisOrder order = order_with_last(4, 1);
  Image from = read_image(lowering, node.inputs[0]);
  for (bool is_last = false; !is_last;) {
    is_last = rows.taps <= kLargestPool;
    const auto pass = [&](LayerAxis& axis) {
      const std::int64_t padded = (axis.output - 1) * axis.stride + axis.taps;
      const LayerAxis window{.input = axis.input, .output = padded, .before = axis.before};
      const LayerAxis pool = is_last ? LayerAxis{padded, axis.output, axis.taps, axis.stride}
                                     : LayerAxis{padded, padded - 2, kLargestPool};
      axis = {pool.output, axis.output, axis.taps - 2, axis.stride};
      return std::pair(window, pool);
    };
    const auto [row_window, row_pool] = pass(rows);
    const auto [column_window, column_pool] = pass(columns);
    Epilogue epilogue =
        plain_store(result, is_last ? given_or(lowering, result, from.quantisation) : from.quantisation);
    epilogue.pool = {row_pool, column_pool};
    const Image to = is_last ? lowering.write(result, order, epilogue.quantisation)
                             : lowering.allocate({from.dims[0], from.dims[1], row_pool.output, column_pool.output},
                                                 order, from.quantisation);
    Draft draft = windowed_copy(lowering, from, to, row_window, column_window);
    pad_with(lowering, draft, -std::numeric_limits<double>::infinity());
    add_copy(lowering, std::move(draft), from.quantisation, epilogue);
    from = to;
  }
}

}  // namespace tilewright::accelerator
