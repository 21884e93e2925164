// Weights of a few bits, as ONNX Runtime's operators store them.
#pragma once

#include <cstdint>
#include <optional>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// The first `count` numbers that the bytes along the last axis hold, lowest bits first. Those of 3 bits span bytes.
Tensor unpacked(const Node& node, const Tensor& bytes, std::int64_t bits, const Expr& count);
// The inverse, for uint8 numbers of 2, 4 or 8 bits that fill whole bytes.
Tensor packed(const Node& node, const Tensor& numbers, std::int64_t bits);

// Each column is cut into blocks with a scale and a zero point, and several codes share a byte, lowest bits first.
struct BlockQuantised {
  Tensor codes;  // These three are [columns..., bytes or blocks], in any shape that holds as many elements.
  Tensor scales;
  std::optional<Tensor> zero_points;  // Codes too, or floats. By default, the middle of the range.
  std::int64_t bits = 4;
  std::int64_t block = 0;
  std::optional<Tensor> groups;  // The block of each step of the depth, if blocks are not runs of steps.
};

// As [columns..., depth]. It also takes the node's `accuracy_level`.
Tensor dequantised(const Node& node, const BlockQuantised& weights, const Shape& columns, const Expr& depth,
                   DType type);

}  // namespace tilewright::frontend
