// The sliding windows of convolutions and pools, over the axes that follow the batch and the channel.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

struct WindowAxis {
  Expr input;
  Expr output;
  Expr taps;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr before;  // Padding.
  Expr after;
  bool may_overhang = false;  // The last window may reach beyond the padding.

  Expr span() const { return (taps - 1) * dilation + 1; }
  Expr position(const Expr& at, const Expr& tap) const { return at * stride + tap * dilation - before; }
};

using Window = std::vector<WindowAxis>;

// From the attributes strides, dilations and pads. The outputs are not yet set.
Window window_attributes(const Node& node, const Shape& input, const Shape& taps);
// With auto_pad too, and with outputs.
Window sliding_window(const Node& node, const Shape& input, const Shape& taps, bool rounds_up = false);

std::string auto_pad_of(const Node& node);
void split_padding(WindowAxis& axis, const Expr& total, bool odd_goes_after);

// A list with one positive value for each spatial axis. If it is missing, ones.
Dims per_spatial_axis(const Node& node, std::string_view attribute, std::size_t count);

// One field of each axis.
Exprs each(const Window& window, Expr WindowAxis::* field);

// The input's element under one tap of the window at `at`, which may be in the padding.
struct Tap {
  Exprs position;
  Expr is_inside = true;
};

Tap tap_of(const Window& window, const Exprs& at, const Exprs& taps);

// The attribute `group`, once the weights and the bias are known to fit the input.
std::int64_t convolution_groups(const Node& node, const Tensor& x, const Tensor& weights,
                                const std::optional<Tensor>& bias);

// Conv of the given operands, with the node's attributes.
Tensor convolution(const Node& node, const Tensor& x, const Tensor& weights, const std::optional<Tensor>& bias);

}  // namespace tilewright::frontend
