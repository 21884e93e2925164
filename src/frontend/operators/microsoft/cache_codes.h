// The codes of a quantised KV cache: int8, or 4-bit numbers plus 8, two to a byte.
#pragma once

#include <cstdint>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// Every tensor here is [batch, head, position, feature].
class CacheCodes {
 public:
  // `scales` has one element, or one for each of the `heads` and `features`.
  CacheCodes(const Node& node, const Tensor& scales, std::int64_t bits, const Expr& heads, const Expr& features);

  Tensor encoded(const Tensor& x) const;
  // The codes as floats, without their scales. Those are cheaper to apply to the query or to the result.
  Tensor unscaled(const Tensor& codes, DType type) const;
  // Several heads of `x` may share a head of the cache.
  Tensor scaled(const Tensor& x) const;

 private:
  const Node& node_;
  Tensor scales_;  // [head, feature]
  std::int64_t bits_;
};

}  // namespace tilewright::frontend
