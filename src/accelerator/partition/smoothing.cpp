// Smoothing: one step for a whole tensor is too coarse for its small channels. So each channel is stored over a gain of
// at most 1, and the weights that read it are multiplied by that. Only weights can, so all its readers must have them.
#include <algorithm>
#include <cmath>

#include "accelerator/partition/rules.h"

namespace tilewright::accelerator {
namespace {

constexpr float kLeastGain = 0.125F;

// Whether the node multiplies `id` by weights of its own rounding, with the channels along this axis.
bool can_take_gains(const Network& network, const ModelNode& node, TensorId id, int channel_axis) {
  const Rule& rule = *rule_for(node);
  if (rule.work != Work::kProducts || node.inputs[0] != id || !network.is_constant(node.inputs[1])) return false;
  if (attribute<std::int64_t>(node, "transA") != 0 || is_a(network.maker(node.inputs[1]), "DequantizeLinear"))
    return false;
  return channel_axis == (rule.lower == lower_matrix_product ? std::ssize(network.dims(id)) - 1 : 1);
}

}  // namespace

// The square root shares the channels' spread evenly between the tensor and the weights.
Quantisation Lowering::smoothed(TensorId id, Quantisation quantisation, int channel_axis) {
  if (quantisation.is_given || !is_quantised()) return quantisation;
  std::vector<float> gains;
  for (const ModelNode* reader : network.readers(id)) {
    if (refusals.contains(reader)) continue;
    if (!can_take_gains(network, *reader, id, channel_axis)) return quantisation;
    if (precision_for(*reader, network, options).smooths)
      gains = options.choices.at(site_of(network, *reader)).channels.peaks;
  }
  if (std::ssize(gains) != network.dims(id)[channel_axis]) return quantisation;
  const float range = quantisation.scale * static_cast<float>(127 - quantisation.zero);
  for (float& gain : gains) gain = std::clamp(std::sqrt(gain / range), kLeastGain, 1.0F);
  quantisation.gains = add_host_tensor({Array::of(DType::kFloat32, {std::ssize(gains)}, gains)});
  quantisation.channel_axis = channel_axis;
  return quantisation;
}

// The layer's own weights divide by the gains. That commutes with a ReLU and a max pool, but not with a table.
void Lowering::fuse_smoothing(Epilogue& epilogue, int channel_axis) {
  if (epilogue.table) return;
  epilogue.quantisation = smoothed(epilogue.result, epilogue.quantisation, channel_axis);
  const std::span<const float> gains = gains_of(epilogue.quantisation);
  if (!gains.empty() && !epilogue.affine) epilogue.affine = Affine::identity(gains.size());
  for (std::size_t channel = 0; channel < gains.size(); ++channel) {
    epilogue.affine->gains[channel] /= gains[channel];
    epilogue.affine->shifts[channel] /= gains[channel];
  }
}

std::span<const float> Lowering::gains_of(const Quantisation& quantisation) const {
  if (quantisation.gains < 0) return {};
  return std::get<Array>(host_tensors[quantisation.gains - network.graph().tensors.size()].source).elements<float>();
}

}  // namespace tilewright::accelerator
