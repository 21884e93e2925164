// The rules for a transformer's layer normalisations, GELUs and scalar factors, on hardware with a normaliser. A
// function that is written out in several nodes is recognised at the first of them, and only if all of them may be
// offloaded.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "accelerator/partition/constants.h"
#include "accelerator/partition/normalising.h"
#include "accelerator/partition/rules.h"

namespace tilewright::accelerator {
namespace {

std::optional<double> scalar_of(const Network& network, TensorId id) {
  if (!network.is_constant(id) || element_count(network.dims(id)) != 1) return std::nullopt;
  return network.constant(id).real_at(0);
}

// Whether a formula is GELU, exactly or in its usual form with tanh. Its shape may be anything.
bool is_gelu(const Network& network, const Stage& formula, TensorId source) {
  constexpr double kTolerance = 1e-3;
  const Shape probes{257};
  // They are dense near 0, and reach far enough to notice a clamp.
  const Expr step = cast(DType::kFloat32, axes_of(probes)[0] - 128) / 8.0F;
  Expr x = step * step * step;
  const Expr body = with_loads(formula.at(Exprs(formula.shape.size(), 0)), source, [&](const Exprs&) { return x; });
  const Array inputs = network.evaluate({probes, x});
  const Array values = network.evaluate({probes, body});
  for (std::int64_t i = 0; i < inputs.size(); ++i) {
    const double input = inputs.real_at(i);
    const double exact = input * (1 + std::erf(input / std::numbers::sqrt2)) / 2;
    if (!(std::abs(values.real_at(i) - exact) <= kTolerance * std::max(exact, 1.0))) return false;
  }
  return true;
}

bool lower_gelu(Lowering& lowering, const ModelNode& first) {
  const Network& network = lowering.network;
  const TensorId source = network.variables(first).front();
  const auto ends_gelu = [&](TensorId result) { return is_gelu(network, *network.formula(result, source), source); };
  const std::optional<Chain> chain = lowering.chain_from(source, &first, ends_gelu);
  if (!chain || network.dims(source).empty()) return false;
  require_later_layer(lowering, *chain->nodes.back());
  for (const ModelNode* link : chain->nodes) {
    if (link != &first) lowering.absorb(*link);
  }
  const std::optional<Image> resident = lowering.resident_image(source);
  const int axis = resident ? resident->order().back() : static_cast<int>(network.dims(source).size()) - 1;
  const Image from = lowering.read(source, axis);
  const Epilogue epilogue = plain_store(chain->result, lowering.quantisation_of(chain->result));
  add_gelu(lowering, from, lowering.write(chain->result, order_ending_in(from, axis), epilogue.quantisation), axis,
           epilogue);
  return true;
}

// A positive factor only changes what the elements stand for.
bool lower_scalar_factor(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  const TensorId source = network.variables(node).front();
  const bool divides = is_a(&node, "Div") && source == node.inputs[0];
  if ((!divides && !is_a(&node, "Mul")) || network.dims(source) != network.dims(node.outputs[0])) return false;
  const double factor = scalar_of(network, other_input(node, source)).value_or(0);
  if (factor <= 0) return false;
  Placement placement = lowering.use(source);
  float& scale = placement.quantisation.scale;
  scale = static_cast<float>(divides ? scale / factor : scale * factor);
  if (!std::isnormal(scale)) return false;
  lowering.place(node.outputs[0], std::move(placement));
  return true;
}

// The normaliser has no gain or shift, so these are a second layer, with whatever else its store can do.
void scale_and_shift(Lowering& lowering, const Image& from, int axis, const Affine& affine, const Epilogue& epilogue) {
  const Image to = lowering.write(epilogue.result, order_ending_in(from, axis), epilogue.quantisation);
  Draft draft = pointwise(lowering, from, to, axis);
  draft.layer.kind = LayerKind::kDiagonal;
  const auto gain = [&](std::int64_t channel, std::int64_t row) {
    return channel % lowering.hardware.dim == row ? static_cast<float>(affine.gains[channel]) : 0.0F;
  };
  add_weights(lowering, draft, {.at = gain, .bias = affine.shifts}, from.quantisation, epilogue.affine);
  lowering.add(std::move(draft), epilogue);
}

Image standardised(Lowering& lowering, TensorId source, int axis, double epsilon, const Epilogue& store) {
  const Image from = lowering.read(source, axis);
  const Image to = lowering.allocate(from.dims, order_ending_in(from, axis), store.quantisation);
  add_standardising(lowering, from, epsilon, to, axis, store);
  return to;
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
struct WrittenOutNorm {
  Nodes nodes;  // After the first mean. The division is last.
  int axis = 0;
  double epsilon = 0;
};

// Negative unless the node averages exactly one axis, and keeps it.
int averaged_axis(const Network& network, const ModelNode& mean) {
  const Dims before = network.dims(mean.inputs[0]);
  Dims after = network.dims(mean.outputs[0]);
  if (before.size() != after.size() || before == after) return -1;
  const auto axis = std::ranges::mismatch(before, after).in1 - before.begin();
  after[axis] = before[axis];
  return before == after ? static_cast<int>(axis) : -1;
}

std::optional<WrittenOutNorm> written_out_norm(const Lowering& lowering, const ModelNode& mean) {
  const Network& network = lowering.network;
  // Exporters subtract the mean once, or once for each use.
  WrittenOutNorm norm{network.readers(mean.outputs[0]), averaged_axis(network, mean)};
  TensorIds centred;
  std::set<const ModelNode*> users;
  for (const ModelNode* node : norm.nodes) {
    if (!is_a(node, "Sub") || node->inputs != TensorIds{mean.inputs[0], mean.outputs[0]}) return std::nullopt;
    centred.push_back(node->outputs[0]);
    users.insert_range(network.readers(centred.back()));
  }
  if (norm.axis < 0 || users.size() != 2) return std::nullopt;
  const auto is_centred = [&](TensorId id) { return std::ranges::contains(centred, id); };
  const ModelNode& square = **users.begin();
  const bool squares = is_a(&square, "Mul") ? is_centred(square.inputs[1])
                                            : is_a(&square, "Pow") && scalar_of(network, square.inputs[1]) == 2;
  if (!squares || !is_centred(square.inputs[0])) return std::nullopt;

  const std::size_t first = norm.nodes.size();
  norm.nodes.push_back(&square);
  for (const std::string_view op_type : {"ReduceMean", "Add", "Sqrt", "Div"}) {
    norm.nodes.push_back(network.only_reader(norm.nodes.back()->outputs[0]));
    if (!is_a(norm.nodes.back(), op_type)) return std::nullopt;
  }
  const ModelNode& variance = *norm.nodes[first + 1];
  const ModelNode* division = norm.nodes.back();
  const auto epsilon = scalar_of(network, other_input(*norm.nodes[first + 2], variance.outputs[0]));
  centred.push_back(mean.outputs[0]);
  if (!epsilon || averaged_axis(network, variance) != norm.axis || division != *users.rbegin() ||
      !is_centred(division->inputs[0]) || network.dims(division->outputs[0]) != network.dims(mean.inputs[0]) ||
      std::ranges::any_of(centred, [&](TensorId id) { return network.is_output(id); }) ||
      !std::ranges::all_of(norm.nodes, [&](const ModelNode* node) { return lowering.is_open(node); })) {
    return std::nullopt;
  }
  norm.epsilon = *epsilon;
  return norm;
}

// One value for each channel, from a constant that varies along no other axis.
std::vector<double> channel_values(const Network& network, TensorId id, const Dims& dims, int axis, double otherwise) {
  std::vector<double> values(dims[axis], otherwise);
  if (id < 0) return values;
  const Array& constant = network.constant(id);
  const std::int64_t own_axis = axis - std::ssize(dims) + std::ssize(constant.dims());
  if (constant.size() != (own_axis < 0 ? 1 : constant.dims()[own_axis]))
    refuse("its constant has the shape [", join(constant.dims(), ","), "], and must be one row");
  for (std::int64_t i = 0; i < dims[axis]; ++i) values[i] = constant.real_at(i % constant.size());
  return values;
}

}  // namespace

void lower_layer_norm(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  if (node.outputs.size() > 1) refuse("it also gives its statistics, which stay inside the normaliser");
  require_later_layer(lowering, node);
  const int axis = normalised_axis(network, node);
  const Dims dims = network.dims(node.inputs[0]);
  const Affine affine{channel_values(network, node.inputs[1], dims, axis, 1),
                      channel_values(network, input_of(node, 2), dims, axis, 0)};
  const Epilogue epilogue = lowering.epilogue(node.outputs[0], {.channel_axis = axis});
  // Without calibration, as in a QDQ model, nothing is clipped: no element of a row of n exceeds sqrt(n).
  const auto& steps = lowering.options.scales.steps;
  const auto calibrated = steps.find(standardised_name(network.graph()[node.inputs[0]].name));
  const Quantisation between{calibrated != steps.end() && axis + 1 == std::ssize(dims)
                                 ? calibrated->second
                                 : std::sqrt(static_cast<float>(dims[axis])) / 127};
  const Image image = standardised(lowering, node.inputs[0], axis, attribute(node, "epsilon", 1e-5F),
                                   plain_store(epilogue.result, between));
  scale_and_shift(lowering, image, axis, affine, epilogue);
}

bool lower_written_out_norm(Lowering& lowering, const ModelNode& mean) {
  if (!lowering.hardware.normaliser || !is_a(&mean, "ReduceMean")) return false;
  const std::optional<WrittenOutNorm> norm = written_out_norm(lowering, mean);
  if (!norm) return false;
  require_later_layer(lowering, *norm->nodes.back());
  for (const ModelNode* node : norm->nodes) lowering.absorb(*node);
  const TensorId quotient = norm->nodes.back()->outputs[0];
  const Epilogue epilogue = lowering.epilogue(quotient, {.channel_axis = norm->axis});
  const Image image = standardised(lowering, mean.inputs[0], norm->axis, norm->epsilon,
                                   plain_store(epilogue.result, lowering.quantisation_of(quotient)));
  if (epilogue.result == quotient) {
    lowering.place(quotient, placement_of(lowering.network, quotient, image));
  } else {
    scale_and_shift(lowering, image, norm->axis, {std::vector<double>(image.dims[norm->axis], 1), {}}, epilogue);
  }
  return true;
}

bool lower_beside_normaliser(Lowering& lowering, const ModelNode& node) {
  if (!lowering.hardware.normaliser) return false;
  if (lower_masked_softmax(lowering, node)) return true;
  if (lowering.network.variables(node).size() > 1) return false;
  return (!lowering.has_tables() && lower_gelu(lowering, node)) || lower_scalar_factor(lowering, node);
}

}  // namespace tilewright::accelerator
