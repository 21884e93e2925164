// What the lowerings of ONNX Runtime's own operators (the domain com.microsoft) share.
//
// ONNX has no schemas for them, so they are composed of standard operators, which check the types.
#pragma once

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

inline constexpr const char* kMicrosoftDomain = "com.microsoft";

// `x` plus an input, unless that was left out.
inline Tensor plus_input(const Node& node, const Tensor& x, int input) {
  return node.has_input(input) ? node.apply("Add", {x, node.input(input)}) : x;
}

struct Quantised {
  Tensor values;
  Tensor scale;
  Value zero_point;
};

// A GEMM with integer accumulation and a float result. The scale and zero point of `b` may differ by column.
Tensor quantised_product(const Node& node, const Quantised& a, const Quantised& b);

}  // namespace tilewright::frontend
