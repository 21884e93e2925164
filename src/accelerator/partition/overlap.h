#pragma once

#include "accelerator/partition/layer.h"

namespace tilewright {

// Whether a region's program may run a layer inside the one before it. That pays only if one of them has little work
// for the array, as sums and depthwise convolutions do.
inline bool may_join(const Layer& first, const Layer& second) {
  const auto is_plain = [](const Layer& layer) {
    return layer.kind != LayerKind::kCopy && !layer.pool && layer.function == StoreFunction::kNone;
  };
  return is_plain(first) && is_plain(second) &&
         (first.kind == LayerKind::kDiagonal || second.kind == LayerKind::kDiagonal);
}

}  // namespace tilewright
