#include "frontend/operators/window.h"

#include <algorithm>
#include <utility>

#include "frontend/operators/sizes.h"

namespace tilewright::frontend {

Dims per_spatial_axis(const Node& node, std::string_view attribute, std::size_t count) {
  Dims values = node.integers(attribute);
  if (values.empty()) values.assign(count, 1);
  const auto is_valid = [](std::int64_t value) { return value > 0 && std::in_range<std::int32_t>(value); };
  if (values.size() == count && std::ranges::all_of(values, is_valid)) return values;
  node.fail("the attribute '", attribute, "' is [", join(values, ","), "], but must hold ", count, " positive numbers");
}

Window window_attributes(const Node& node, const Shape& input, const Shape& taps) {
  const std::size_t count = input.size();
  const Dims strides = per_spatial_axis(node, "strides", count);
  const Dims dilations = per_spatial_axis(node, "dilations", count);
  Dims pads = node.integers("pads");
  if (pads.empty()) pads.assign(2 * count, 0);
  if (pads.size() != 2 * count ||
      !std::ranges::all_of(pads, [](std::int64_t pad) { return std::in_range<std::uint32_t>(pad); })) {
    node.fail("the attribute 'pads' is [", join(pads, ","), "], but must hold ", 2 * count, " numbers, none negative");
  }
  Window window;
  for (std::size_t axis = 0; axis < count; ++axis) {
    window.push_back({.input = input[axis],
                      .taps = taps[axis],
                      .stride = strides[axis],
                      .dilation = dilations[axis],
                      .before = pads[axis],
                      .after = pads[count + axis]});
  }
  return window;
}

Window sliding_window(const Node& node, const Shape& input, const Shape& taps, bool rounds_up) {
  const std::string padding = auto_pad_of(node);
  Window window = window_attributes(node, input, taps);
  for (WindowAxis& axis : window) {
    if (padding.starts_with("SAME")) {
      axis.output = ceil_div(axis.input, axis.stride);
      split_padding(axis, max((axis.output - 1) * axis.stride + axis.span() - axis.input, 0), padding == "SAME_UPPER");
      continue;
    }
    if (padding == "VALID") axis.before = axis.after = 0;
    const Expr travel = axis.input + axis.before + axis.after - axis.span();
    axis.output = floor_div(travel, axis.stride) + 1;
    if (rounds_up && axis.stride > 1) {
      // Rounds up, except that no window may start in the trailing padding.
      axis.output = min(ceil_div(travel, axis.stride) + 1, ceil_div(axis.input + axis.before, axis.stride));
      axis.may_overhang = true;
    }
    node.require(0 <= axis.output, "a window of ", axis.span(), " does not fit an extent of ", axis.input,
                 " with its padding");
  }
  return window;
}

std::string auto_pad_of(const Node& node) {
  // Some exporters write the default as an empty string.
  return node.text("auto_pad", "").empty() ? "NOTSET"
                                           : node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void split_padding(WindowAxis& axis, const Expr& total, bool odd_goes_after) {
  axis.before = floor_div(odd_goes_after ? total : total + 1, 2);
  axis.after = total - axis.before;
}

Exprs each(const Window& window, Expr WindowAxis::* field) {
  Exprs values;
  for (const WindowAxis& axis : window) values.push_back(axis.*field);
  return values;
}

Tap tap_of(const Window& window, const Exprs& at, const Exprs& taps) {
  Tap tap;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    tap.position.push_back(axis.position(at[i], taps[i]));
    tap.is_inside = tap.is_inside && inside_margins(tap.position[i], axis.input, axis.before,
                                                    axis.may_overhang ? axis.after + axis.stride : axis.after);
  }
  return tap;
}

}  // namespace tilewright::frontend
