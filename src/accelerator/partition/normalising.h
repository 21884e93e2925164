// Layers that pass a tensor through the normaliser (see accelerator/emulator/normaliser.h).
//
// The normaliser squares 32-bit sums, so those of a product are far too large for it, and 8-bit elements are too coarse
// for its integer constants and statistics. Each function is therefore a layer of its own, whose diagonal weights
// magnify the elements as far as 32 bits allow.
#pragma once

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// Refuses a node on which no layer depends.
void require_later_layer(const Lowering& lowering, const ModelNode& node);
// The axis of a Softmax or a LayerNormalization. Refuses one that has several.
int normalised_axis(const Network& network, const ModelNode& node);
// The image's order, but with `axis` last.
AxisOrder order_ending_in(const Image& image, int axis);
// Of a node that has two.
TensorId other_input(const ModelNode& node, TensorId id);

// These three store with the epilogue's scale, and fuse nothing else. `axis` must be contiguous in both images.
void add_gelu(Lowering& lowering, const Image& from, const Image& to, int axis, const Epilogue& epilogue);
// `mask`, unless it is negative, is a constant or a tensor of the CPU that is added to `from` first.
void add_softmax(Lowering& lowering, const Image& from, TensorId mask, const Image& to, int axis,
                 const Epilogue& epilogue);
// Subtracts each row's mean and divides by its deviation.
void add_standardising(Lowering& lowering, const Image& from, double epsilon, const Image& to, int axis,
                       const Epilogue& epilogue);

}  // namespace tilewright::accelerator
