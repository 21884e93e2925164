// The rules for softmax, and for the product that reads it.
//
// Seven bits cannot hold both a probability near 1 and an even share of a hundred keys. Calibration can choose between
// the two only if it sees no large probability, and no mask can leave fewer keys at run time than it saw. Otherwise the
// result has the step 1/127, and a product reads it in two parts: all up to a threshold in finer steps, and the excess.
#include <algorithm>
#include <cmath>

#include "accelerator/partition/normalising.h"
#include "accelerator/partition/rules.h"

namespace tilewright::accelerator {
namespace {

constexpr Quantisation kCoarse{1.0F / 127};
// In coarse steps. As the root of 127, it is as exact just above the threshold as at one coarse step.
constexpr std::int32_t kThreshold = 11;
constexpr Quantisation kFine{kCoarse.scale * kThreshold / 127};

// Whether an even share of the keys is at least four steps.
bool resolves(const Quantisation& quantisation, std::int64_t keys) {
  return 4 * static_cast<float>(keys) * quantisation.scale <= 1;
}

struct Softmax {
  const ModelNode& node;
  TensorId logits = -1;
  TensorId mask = -1;
};

Softmax masked(const Lowering& lowering, const ModelNode& add, const ModelNode& node) {
  const TensorId logits = add.inputs[lowering.is_resident(add.inputs[0]) ? 0 : 1];
  return {node, logits, other_input(add, logits)};
}

Image probabilities_of(Lowering& lowering, const Softmax& softmax, const Epilogue& store) {
  const int axis = normalised_axis(lowering.network, softmax.node);
  const Image from = lowering.read(softmax.logits, axis);
  const Image to = lowering.allocate(from.dims, order_ending_in(from, axis), store.quantisation);
  add_softmax(lowering, from, softmax.mask, to, axis, store);
  return to;
}

void place_probabilities(Lowering& lowering, const Softmax& softmax) {
  const Network& network = lowering.network;
  require_later_layer(lowering, softmax.node);
  const TensorId result = softmax.node.outputs[0];
  const Quantisation wanted = lowering.quantisation_of(result);
  const bool keys_may_be_few = softmax.mask >= 0 && !network.is_constant(softmax.mask);
  const std::int64_t keys = network.dims(result)[normalised_axis(network, softmax.node)];
  const bool suits = wanted.is_given || (!keys_may_be_few && resolves(wanted, keys));
  const Image image = probabilities_of(lowering, softmax, plain_store(result, suits ? wanted : kCoarse));
  lowering.place(result, placement_of(network, result, image));
}

// The offloaded softmax of which a tensor is a view.
std::optional<Softmax> softmax_behind(const Lowering& lowering, TensorId id) {
  const Network& network = lowering.network;
  const ModelNode* node = network.producer(id);
  while (lowering.regions.contains(node) && rule_for(*node)->lower == lower_view)
    node = network.producer(node->inputs[0]);
  if (!is_a(node, "Softmax") || !lowering.regions.contains(node)) return std::nullopt;
  if (lowering.is_resident(node->inputs[0])) return Softmax{*node, node->inputs[0]};
  return masked(lowering, *network.producer(node->inputs[0]), *node);
}

}  // namespace

void lower_softmax(Lowering& lowering, const ModelNode& node) { place_probabilities(lowering, {node, node.inputs[0]}); }

bool lower_masked_softmax(Lowering& lowering, const ModelNode& add) {
  const Network& network = lowering.network;
  const ModelNode* reader = network.only_reader(add.outputs[0]);
  if (!is_a(&add, "Add") || !is_a(reader, "Softmax") || !lowering.is_open(reader)) return false;
  const Softmax softmax = masked(lowering, add, *reader);
  if (lowering.is_resident(softmax.mask) || network.dims(softmax.logits) != network.dims(add.outputs[0])) return false;
  lowering.absorb(*reader);
  place_probabilities(lowering, softmax);
  return true;
}

std::optional<std::array<Image, 2>> split_probabilities(Lowering& lowering, TensorId id, const Image& matrix,
                                                        TensorId product) {
  const std::optional<Softmax> softmax = softmax_behind(lowering, id);
  if (!softmax || matrix.quantisation != kCoarse) return std::nullopt;
  const int axis = normalised_axis(lowering.network, softmax->node);
  Image coarse = lowering.read(softmax->node.outputs[0], axis);
  const std::int64_t keys = coarse.dims[axis];
  const bool averages = matrix.address == coarse.address && matrix.dims.back() == keys && matrix.strides.back() == 1;
  if (!averages || resolves(kCoarse, keys)) return std::nullopt;

  // The fine part saturates at the threshold, and a ReLU leaves what is past it.
  const Image fine = probabilities_of(lowering, *softmax, plain_store(product, kFine));
  const Image excess = lowering.allocate(coarse.dims, order_ending_in(coarse, axis), kCoarse);
  Epilogue rectified = plain_store(product, kCoarse);
  rectified.relu = true;
  coarse.quantisation.zero = kThreshold;
  copy(lowering, coarse, excess, axis, rectified);
  const auto as_matrix = [&](const Image& part) {
    return Image{part.address, matrix.offset, matrix.dims, matrix.strides, part.quantisation};
  };
  return std::array{as_matrix(fine), as_matrix(excess)};
}

void average_by_parts(Lowering& lowering, const ModelNode& node, const std::array<Image, 2>& parts,
                      const Quantisation& values, const AxisOrder& order,
                      const std::function<void(const Image&, const Image&, const Epilogue&)>& multiply) {
  // An average stays within the range of its values, however few they are. Calibration may have seen only many.
  const TensorId result = node.outputs[0];
  const Epilogue store =
      plain_store(result, {values.scale * std::max(std::abs(attribute(node, "alpha", 1.0F)), 1e-6F)});
  std::vector<Image> averages;
  for (const Image& part : parts) {
    averages.push_back(lowering.allocate(lowering.network.dims(result), order, store.quantisation));
    multiply(part, averages.back(), store);
  }
  add_images(lowering, averages[0], averages[1], false, lowering.write(result, order, store.quantisation), order.back(),
             store);
}

}  // namespace tilewright::accelerator
