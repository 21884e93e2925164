#pragma once

#include "accelerator/partition/layer.h"

namespace tilewright {

// Whether a region's program may run a layer inside the one before it. That pays for a layer that moves many bytes
// for each multiply: a sum, a depthwise convolution, or the projection to fewer channels that follows one.
inline bool may_join(const Layer& first, const Layer& second) {
  const auto is_plain = [](const Layer& layer) {
    return layer.kind != LayerKind::kCopy && !layer.pool && !layer.normalises();
  };
  const bool is_projection = first.kind == LayerKind::kDiagonal && !first.is_paired && second.is_pointwise() &&
                             2 * second.outputs <= second.inputs;
  return is_plain(first) && first.function == StoreFunction::kNone && is_plain(second) &&
         (second.kind == LayerKind::kDiagonal || is_projection);
}

}  // namespace tilewright
