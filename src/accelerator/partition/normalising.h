// Layers that pass a tensor through the normaliser (see accelerator/emulator/normaliser.h).
//
// The normaliser squares 32-bit sums, so those of a product are far too large for it, and 8-bit elements are too coarse
// for its integer constants and statistics. Each function is therefore a layer of its own, whose diagonal weights
// magnify the elements as far as 32 bits allow.
#pragma once

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// All of them store with the epilogue's scale, and fuse nothing else. `axis` must be contiguous in both images.
void add_gelu(Lowering& lowering, const Image& from, const Image& to, int axis, const Epilogue& epilogue);
// `mask`, unless it is negative, is a constant or a tensor of the CPU that is added to `from` first.
void add_softmax(Lowering& lowering, const Image& from, TensorId mask, const Image& to, int axis,
                 const Epilogue& epilogue);
// Subtracts each row's mean and divides by its deviation.
void add_standardising(Lowering& lowering, const Image& from, double epsilon, const Image& to, int axis,
                       const Epilogue& epilogue);

}  // namespace tilewright::accelerator
