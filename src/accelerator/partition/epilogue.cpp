// The scales of tensors, and the fusion of nodes into the store of the layer before them.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "accelerator/partition/rules.h"
#include "ir/analysis.h"

namespace tilewright::accelerator {
namespace {

constexpr std::size_t kLongestChain = 24;
constexpr std::int64_t kLargestPool = 3;

bool only_converts(const ModelNode* node) { return rule_for(*node)->lower == lower_quantise; }

// The nodes among `members` that `last` depends on, with itself, in order.
Nodes ancestors_of(const ModelNode* last, const Nodes& members, const Network& network) {
  Nodes needed{last};
  for (const ModelNode* member : members | std::views::reverse) {
    const auto is_needed = [&](const ModelNode* reader) { return std::ranges::contains(needed, reader); };
    if (std::ranges::any_of(network.readers(member->outputs[0]), is_needed)) needed.insert(needed.begin(), member);
  }
  return needed;
}

}  // namespace

std::optional<Quantisation> Lowering::parameters_of(const ModelNode& node) const {
  const bool quantises = is_a(&node, "QuantizeLinear");
  if (!quantises && !is_a(&node, "DequantizeLinear")) return std::nullopt;
  const DType type = network.type(quantises ? node.outputs[0] : node.inputs[0]);
  const TensorId scale = node.inputs[1];
  const TensorId zero = input_of(node, 2);
  const auto is_scalar = [&](TensorId id) { return network.is_constant(id) && network.constant(id).size() == 1; };
  if ((type != DType::kInt8 && type != DType::kUInt8) || !is_scalar(scale) || (zero >= 0 && !is_scalar(zero)))
    return std::nullopt;
  const auto step = static_cast<float>(network.constant(scale).real_at(0));
  if (!std::isnormal(step) || step < 0) return std::nullopt;
  const std::int64_t zero_point = zero < 0 ? 0 : network.constant(zero).integer_at(0);
  return Quantisation{step, static_cast<std::int32_t>(type == DType::kUInt8 ? zero_point - 128 : zero_point), true};
}

std::optional<Quantisation> Lowering::given_quantisation(TensorId id) const {
  if (!is_quantised()) return Quantisation{};
  for (const ModelNode* node = network.producer(id); node != nullptr; node = network.producer(node->inputs[0])) {
    if (const std::optional<Quantisation> parameters = parameters_of(*node)) return parameters;
    if (rule_for(*node) == nullptr || rule_for(*node)->lower != lower_view || node->inputs[0] < 0) break;
  }
  // Clamping before or after rounding is the same.
  while (is_a(network.only_reader(id), "Relu") || is_a(network.only_reader(id), "Clip"))
    id = network.only_reader(id)->outputs[0];
  const Nodes& readers = network.readers(id);
  if (readers.empty() || network.is_output(id)) return std::nullopt;
  const std::optional<Quantisation> first = parameters_of(*readers.front());
  const auto agrees = [&](const ModelNode* reader) { return parameters_of(*reader) == first; };
  return std::ranges::all_of(readers, agrees) ? first : std::nullopt;
}

Quantisation Lowering::quantisation_of(TensorId id) {
  if (const std::optional<Quantisation> given = given_quantisation(id)) return *given;
  const auto calibrated = options.scales.steps.find(network.graph()[id].name);
  if (calibrated == options.scales.steps.end()) unscaled.insert(id);
  const float scale = calibrated == options.scales.steps.end() ? 1 : calibrated->second;
  // A Relu's result is non-negative, so a zero point doubles its resolution. These readers fold one into their bias.
  constexpr std::array<std::string_view, 5> kIndifferent{"Add", "AveragePool", "Conv", "ConvTranspose",
                                                         "GlobalAveragePool"};
  const auto is_indifferent = [&](const ModelNode* reader) {
    return std::ranges::contains(kIndifferent, reader->origin.op_type);
  };
  if (is_a(network.producer(id), "Relu") && std::ranges::all_of(network.readers(id), is_indifferent))
    return {scale * 127 / 255, -128};
  return {scale};
}

std::optional<Chain> Lowering::chain_from(TensorId source, const ModelNode* first,
                                          const std::function<bool(TensorId)>& may_end) const {
  TensorIds made{source};
  const auto is_link = [&](const ModelNode& node) {
    const auto fits = [&](TensorId id) {
      return id < 0 || std::ranges::contains(made, id) ||
             (network.is_constant(id) && element_count(network.dims(id)) == 1);
    };
    if (!is_open(&node) || node.outputs.size() != 1) return false;
    const Work work = rule_for(node)->work;
    return (work == Work::kElementwise || work == Work::kTable || only_converts(&node)) &&
           std::ranges::all_of(node.inputs, fits) && network.dims(node.outputs[0]) == network.dims(source);
  };
  Nodes members;
  std::set<const ModelNode*> waiting(std::from_range, network.readers(source));
  while (!waiting.empty() && members.size() < kLongestChain) {
    const ModelNode* node = waiting.extract(waiting.begin()).value();
    if (!is_link(*node)) continue;
    members.push_back(node);
    made.push_back(node->outputs[0]);
    waiting.insert_range(network.readers(node->outputs[0]));
  }

  for (const ModelNode* last : members | std::views::reverse) {
    Chain chain{ancestors_of(last, members, network), source, last->outputs[0]};
    const auto is_member = [&](const ModelNode* node) { return std::ranges::contains(chain.nodes, node); };
    const auto stays_inside = [&](TensorId id) {
      return id == chain.result || (!network.is_output(id) && std::ranges::all_of(network.readers(id), is_member));
    };
    if ((first != nullptr ? is_member(first) : stays_inside(source)) && network.type(chain.result) == DType::kFloat32 &&
        !std::ranges::all_of(chain.nodes, only_converts) &&
        std::ranges::all_of(chain.nodes, [&](const ModelNode* node) { return stays_inside(node->outputs[0]); }) &&
        network.formula(chain.result, source) && (!may_end || may_end(chain.result))) {
      return chain;
    }
  }
  return std::nullopt;
}

// Evaluates the node at two inputs to find its gain and shift.
std::optional<Affine> Lowering::affine_of(const ModelNode& node, int channel_axis) const {
  const TensorIds& variables = network.variables(node);
  if (rule_for(node)->work != Work::kElementwise || is_a(&node, "Relu") || variables.size() != 1) return std::nullopt;
  const TensorId source = variables.front();
  const Dims dims = network.dims(source);
  if (std::ranges::count(node.inputs, source) != 1 || network.dims(node.outputs[0]) != dims ||
      (source != node.inputs[0] && (is_a(&node, "Div") || is_a(&node, "BatchNormalization")))) {
    return std::nullopt;
  }
  const std::optional<Stage> formula = network.formula(node.outputs[0], source);
  if (!formula) return std::nullopt;
  const Shape channels{dims[channel_axis]};
  Exprs at(dims.size(), 0);
  at[channel_axis] = axes_of(channels)[0];
  constexpr float kProbe = 1 << 20;  // Large, so that the shift's rounding error vanishes from the gain.
  std::array<Array, 2> values;
  for (const int probe : {0, 1}) {
    const Stage fixed{formula->shape, with_loads(formula->body, source, [&](const Exprs&) {
                        return Expr(kProbe * static_cast<float>(probe));
                      })};
    const auto is_channel = [&](const Expr& axis) { return axis == axes_of(fixed.shape)[channel_axis]; };
    if (!std::ranges::all_of(axes_in(fixed.body), is_channel)) return std::nullopt;
    values[probe] = network.evaluate({channels, fixed.at(at)});
  }
  Affine affine;
  for (std::int64_t channel = 0; channel < dims[channel_axis]; ++channel) {
    affine.shifts.push_back(values[0].real_at(channel));
    affine.gains.push_back((values[1].real_at(channel) - affine.shifts.back()) / kProbe);
    if (!std::isfinite(affine.gains.back()) || std::abs(affine.shifts.back()) > kProbe) return std::nullopt;
  }
  return affine;
}

bool Lowering::fuse_affine(Epilogue& epilogue, int channel_axis) {
  const ModelNode* reader = network.only_reader(epilogue.result);
  std::optional<Affine> next = is_open(reader) ? affine_of(*reader, channel_axis) : std::nullopt;
  if (!next) return false;
  for (std::size_t channel = 0; epilogue.affine && channel < next->gains.size(); ++channel) {
    next->shifts[channel] += next->gains[channel] * epilogue.affine->shifts[channel];
    next->gains[channel] *= epilogue.affine->gains[channel];
  }
  epilogue.affine = std::move(next);
  epilogue.result = reader->outputs[0];
  absorb(*reader);
  return true;
}

// Only float32 can fuse a residual addend. In int8 it would be scaled up by hundreds to the accumulator's scale, and a
// scaled load saturates to int8.
void Lowering::fuse_addend(Epilogue& epilogue, int channel_axis) {
  const ModelNode* add = network.only_reader(epilogue.result);
  if (is_quantised() || !is_a(add, "Add") || !is_open(add)) return;
  const TensorId other = add->inputs[add->inputs[0] == epilogue.result ? 1 : 0];
  if (!is_resident(other) || phases[other] > region_ || network.dims(other) != network.dims(epilogue.result)) return;
  const std::optional<Image> image = resident_image(other);
  if (!image || (image->dims[channel_axis] > 1 && image->strides[channel_axis] != 1)) return;
  epilogue.addend = image;
  epilogue.result = add->outputs[0];
  absorb(*add);
}

void Lowering::fuse_pool(Epilogue& epilogue) {
  const ModelNode* node = network.only_reader(epilogue.result);
  if (!is_a(node, "MaxPool") || !is_open(node) || network.dims(epilogue.result).size() != 4) return;
  const auto [rows, columns] = windows_of(network, *node, attribute<Dims>(*node, "kernel_shape"));
  const std::optional<Quantisation> before = given_quantisation(epilogue.result);
  const std::optional<Quantisation> after = given_quantisation(node->outputs[0]);
  const bool pads_harmlessly = epilogue.relu && after.value_or(Quantisation{}).zero == 0;
  const auto fits = [&](const LayerAxis& axis) {
    return axis.taps == rows.taps && axis.stride == rows.stride && std::max(axis.taps, axis.stride) <= kLargestPool &&
           axis.dilation == 1 && axis.before < axis.taps && axis.position(axis.output - 1, 0) < axis.input &&
           (pads_harmlessly || !axis.is_padded());
  };
  if (!fits(rows) || !fits(columns) || before != after) return;
  epilogue.pool = {rows, columns};
  epilogue.result = node->outputs[0];
  absorb(*node);
}

Epilogue Lowering::epilogue(TensorId id, Fusible fusible) {
  Epilogue epilogue{.result = id};
  if (fusible.channel_axis >= 0) {
    while (fuse_affine(epilogue, fusible.channel_axis)) {
    }
    fuse_addend(epilogue, fusible.channel_axis);
  }
  const ModelNode* relu = network.only_reader(epilogue.result);
  if (is_a(relu, "Relu") && is_open(relu) &&
      suits_relu(given_quantisation(relu->outputs[0]).value_or(Quantisation{}))) {
    epilogue.relu = true;
    epilogue.result = relu->outputs[0];
    absorb(*relu);
  }
  if (fusible.pool) fuse_pool(epilogue);
  epilogue.stored = epilogue.quantisation = quantisation_of(epilogue.result);
  if (!epilogue.pool && has_tables()) epilogue.table = chain_from(epilogue.result);
  if (epilogue.table) {
    for (const ModelNode* node : epilogue.table->nodes) absorb(*node);
    epilogue.result = epilogue.table->result;
    epilogue.quantisation = quantisation_of(epilogue.result);
  }
  if (fusible.channel_axis >= 0) fuse_smoothing(epilogue, fusible.channel_axis);
  return epilogue;
}

}  // namespace tilewright::accelerator
