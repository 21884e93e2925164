// Resize and Upsample. Tables say where each output position reads, so for fixed shapes they are constants.
// Coordinates are float32, as in the frameworks that export these operators, so that they round alike.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "frontend/operators/interpolation.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

constexpr std::int64_t kLargestFactor = 64;  // The largest integer scale that is recognised as one.

Expr real(const Expr& value) { return cast(DType::kFloat32, value); }
Expr floored(const Expr& value) { return cast(DType::kInt64, unary(Op::kFloor, value)); }

struct Options {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "by_direction";  // Before opset 11: down when enlarging, and up when shrinking.
  float cubic_a = -0.75F;
  bool excludes_outside = false;
  bool antialiases = false;
  float extrapolation = 0;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

struct ResizedAxis {
  Expr input;
  Expr output;
  Expr scale;
  Expr crop_start = 0.0F;
  Expr crop_end = 1.0F;
};

bool has_modern_form(const Node& node) { return node.op_type() == "Resize" && node.opset() >= 11; }

Options options_of(const Node& node) {
  if (!has_modern_form(node)) return {.mode = node.choice("mode", {"nearest", "linear", "bilinear", "cubic"})};
  return {.mode = node.choice("mode", {"nearest", "linear", "cubic"}),
          .coordinates = node.choice("coordinate_transformation_mode",
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          .rounding = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          .cubic_a = node.real("cubic_coeff_a", -0.75F),
          .excludes_outside = node.flag("exclude_outside"),
          .antialiases = node.flag("antialias"),
          .extrapolation = node.real("extrapolation_value", 0)};
}

// An empty tensor is the same as none.
Exprs optional_list(const Node& node, int input) {
  return node.has_input(input) ? elements_of(node, node.input(input)) : Exprs{};
}

// If the output is a whole multiple of the input whatever the sizes, that multiple.
std::optional<std::int64_t> whole_factor(const Expr& input, const Expr& output) {
  for (std::int64_t factor = 1; factor <= kLargestFactor; ++factor) {
    if (input * factor == output) return factor;
  }
  return std::nullopt;
}

ResizedAxis by_scale(const Node& node, const Expr& input, const Expr& scale) {
  node.require(scale > 0, "its scales must be positive");
  // An integer scale, or an exact reciprocal of one, keeps the extent an integer formula of sizes.
  if (const std::optional<double> known = scale.as_real();
      known && *known >= 1.0 / kLargestFactor && *known <= kLargestFactor) {
    if (*known == std::floor(*known)) return {input, input * std::llround(*known), scale};
    if (const std::int64_t divisor = std::llround(1 / *known); *known * static_cast<double>(divisor) == 1)
      return {input, floor_div(input, divisor), scale};
  }
  return {input, size_of(node, floored(real(input) * scale)), scale};
}

ResizedAxis to_size(const Node& node, const Expr& input, const Expr& size) {
  const Expr output = size == input ? input : size_of(node, size);
  const std::optional<std::int64_t> factor = whole_factor(input, output);
  return {input, output, factor ? real(*factor) : real(output) / real(input)};
}

void keep_aspect_ratio(const Node& node, Reducer choice, const AxisFlags& is_listed, std::vector<ResizedAxis>& axes) {
  Expr scale = identity_of(choice, DType::kFloat32);
  for (std::size_t d = 0; d < axes.size(); ++d) {
    if (is_listed[d].is(1)) scale = combine(choice, scale, axes[d].scale);
  }
  for (std::size_t d = 0; d < axes.size(); ++d) {
    if (is_listed[d].is(1)) axes[d] = {axes[d].input, size_of(node, floored(real(axes[d].input) * scale + 0.5)), scale};
  }
}

std::vector<ResizedAxis> resized_axes(const Node& node, const Options& options) {
  const Tensor& x = node.input(0);
  const Dims given_axes = node.integers("axes");
  const Exprs listed(given_axes.begin(), given_axes.end());
  const std::size_t count = listed.empty() ? x.shape.size() : listed.size();
  Exprs scales = optional_list(node, has_modern_form(node) ? 2 : 1);
  for (const float scale : node.reals("scales")) scales.emplace_back(scale);
  const Exprs sizes = optional_list(node, 3);
  if (scales.size() + sizes.size() != count || (!scales.empty() && !sizes.empty())) {
    node.fail("it needs either ", count, " scales or ", count, " sizes, but has ", scales.size(), " and ",
              sizes.size());
  }

  std::vector<ResizedAxis> axes;
  const Exprs targets = sizes.empty() ? spread_over_axes(node, listed, scales, Exprs(x.shape.size(), 1.0F))
                                      : spread_over_axes(node, listed, sizes, x.shape);
  axes.reserve(x.shape.size());
  for (int d = 0; d < x.rank(); ++d)
    axes.push_back((sizes.empty() ? by_scale : to_size)(node, x.extent(d), targets[d]));
  const std::string policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch") {
    const AxisFlags is_listed =
        listed.empty() ? axis_range(0, x.rank(), x.rank()) : listed_axes(node, listed, x.rank());
    keep_aspect_ratio(node, policy == "not_larger" ? Reducer::kMin : Reducer::kMax, is_listed, axes);
  }
  node.ignore_input(1);  // A region of interest serves only for cropping.
  if (!options.crops()) return axes;

  const Exprs region = optional_list(node, 1);
  if (region.size() != 2 * count)
    node.fail("its region of interest has ", region.size(), " numbers, but needs ", 2 * count);
  for (std::size_t item = 0; item < count; ++item) {
    ResizedAxis& axis = axes[listed.empty() ? item : normalised_axis(node, given_axes[item], x.rank())];
    axis.crop_start = real(region[item]);
    axis.crop_end = real(region[count + item]);
  }
  return axes;
}

bool is_untouched(const ResizedAxis& axis) {
  return axis.scale.as_real() == 1 && axis.crop_start.as_real() == 0 && axis.crop_end.as_real() == 1;
}

Expr source_coordinate(const Options& options, const ResizedAxis& axis, const Expr& index) {
  const std::string& mode = options.coordinates;
  const Expr at = real(index);
  const Expr last_input = real(axis.input - 1);
  const Expr last_output = real(axis.output - 1);
  Expr centred = (at + 0.5) / axis.scale - 0.5;
  if (mode == "asymmetric") return at / axis.scale;
  if (mode == "tf_half_pixel_for_nn") return select(eq(axis.scale, 1), at, (at + 0.5) / axis.scale);
  if (mode == "pytorch_half_pixel") return select(axis.output > 1, centred, 0);
  if (mode == "align_corners") return select(axis.output > 1, at * last_input / last_output, 0);
  if (mode == "half_pixel_symmetric") {
    return real(axis.input) / 2 * (1 - real(axis.output) / (axis.scale * real(axis.input))) + centred;
  }
  if (!options.crops()) return centred;
  return select(axis.output > 1,
                axis.crop_start * last_input + at * (axis.crop_end - axis.crop_start) * last_input / last_output,
                (axis.crop_start + axis.crop_end) * 0.5 * last_input);
}

// The whole factor by which the nearest neighbours just repeat each element, if they do.
std::optional<std::int64_t> repetition(const Options& options, const ResizedAxis& axis) {
  const std::optional<std::int64_t> factor = whole_factor(axis.input, axis.output);
  if (!factor || axis.scale.as_real() != static_cast<double>(*factor)) return std::nullopt;
  const bool rounds_down = options.rounding == "floor" || options.rounding == "by_direction";
  if (options.coordinates == "asymmetric") {
    return rounds_down || (*factor == 2 && options.rounding == "round_prefer_floor") ? factor : std::nullopt;
  }
  if (options.coordinates == "tf_half_pixel_for_nn") return rounds_down ? factor : std::nullopt;
  return options.coordinates.contains("half_pixel") && options.rounding.starts_with("round") ? factor : std::nullopt;
}

Expr nearest_index(const Options& options, const ResizedAxis& axis, const Expr& index) {
  const Expr at = source_coordinate(options, axis, index);
  const auto raised = [](const Expr& value) { return cast(DType::kInt64, unary(Op::kCeil, value)); };
  if (options.rounding == "floor") return floored(at);
  if (options.rounding == "ceil") return raised(at);
  if (options.rounding == "by_direction") return select(axis.scale < 1, raised(at), floored(at));
  // A coordinate that should be halfway can miss by a rounding error, for which ONNX Runtime allows this much.
  constexpr float kTieWidth = 1e-6F;
  const Expr past_half = at - unary(Op::kFloor, at) - 0.5;
  const Expr goes_up = options.rounding == "round_prefer_floor" ? past_half > kTieWidth : past_half >= -kTieWidth;
  return floored(at) + select(goes_up, 1, 0);
}

Tensor nearest(const Node& node, const Options& options, const std::vector<ResizedAxis>& axes, const Shape& shape) {
  Exprs at = axes_of(shape);
  for (std::size_t d = 0; d < axes.size(); ++d) {
    const ResizedAxis& axis = axes[d];
    if (is_untouched(axis)) continue;
    if (const std::optional<std::int64_t> factor = repetition(options, axis)) {
      at[d] = floor_div(at[d], *factor);
      continue;
    }
    const Tensor sources = node.compute(
        {axis.output}, [&](const Exprs& i) { return clamp(nearest_index(options, axis, i[0]), 0, axis.input - 1); });
    at[d] = checked_index(sources({at[d]}), axis.input);
  }
  return node.compute(shape, [&](const Exprs&) { return node.input(0)(at); });
}

// For each output position and tap: where it reads, and with what weight.
struct Filter {
  Tensor sources;
  Tensor weights;
};

Filter filter_of(const Node& node, const Options& options, const ResizedAxis& axis, DType type) {
  const bool is_cubic = options.mode == "cubic";
  const Expr narrowing = options.antialiases ? min(axis.scale, 1) : Expr(1.0F);
  const Expr reach = size_of(node, cast(DType::kInt64, unary(Op::kCeil, (is_cubic ? 2 : 1) / narrowing)));
  const Shape shape{axis.output, 2 * reach};
  const Tensor centres =
      node.compute({axis.output}, [&](const Exprs& i) { return source_coordinate(options, axis, i[0]); });
  const auto position = [&](const Exprs& i) { return floored(centres({i[0]})) + 1 - reach + i[1]; };
  Tensor weights = node.compute(shape, [&](const Exprs& i) {
    const Expr distance = (real(position(i)) - centres({i[0]})) * narrowing;
    const Expr weight = is_cubic ? cubic_weight(distance, options.cubic_a) : linear_weight(distance);
    return cast(type, options.excludes_outside ? select(within(position(i), axis.input), weight, 0) : weight);
  });
  if (options.antialiases || options.excludes_outside) {
    weights = combined(node, Op::kDiv, weights, reduced(node, Reducer::kSum, weights, axis_range(1, 2, 2)));
  }
  return {node.compute(shape, [&](const Exprs& i) { return clamp(position(i), 0, axis.input - 1); }), weights};
}

using Element = std::function<Expr(const Exprs&)>;

Element filtered(const Element& x, int d, const Expr& extent, const Filter& filter) {
  return [=](const Exprs& i) {
    const auto term = [&](const Expr& tap) {
      return x(replaced(i, d, checked_index(filter.sources({i[d], tap}), extent))) * filter.weights({i[d], tap});
    };
    const Expr& taps = filter.weights.extent(1);
    if (taps.is(2)) return term(0) + term(1);
    const Expr tap = axis("r0", taps);
    return sum({tap}, term(tap));
  };
}

// An image of any size that is brought to a given one is taken to shrink, as in preprocessing.
bool probably_shrinks(const Options& options, const ResizedAxis& axis) {
  if (const std::optional<double> scale = axis.scale.as_real()) return *scale < 1;
  return options.antialiases || axis.output.op() == Op::kConstant;
}

// One axis at a time. The innermost is the slowest to gather along, so its turn comes when the tensor is smallest.
Tensor interpolated(const Node& node, const Options& options, const std::vector<ResizedAxis>& axes) {
  const Tensor& x = node.input(0);
  if (!is_float(x.type) && !is_integer(x.type)) node.fail("cannot interpolate ", x);
  Tensor y = is_float(x.type) ? x : converted(node.builder(), x, DType::kFloat32);
  const bool shrinks = !axes.empty() && probably_shrinks(options, axes.back());
  // The batch and the channels hardly ever change, even where data give their sizes, so they too cost least then.
  std::vector order(std::from_range, std::views::iota(0, x.rank()));
  if (x.rank() > 2) std::rotate(order.begin(), order.begin() + 2, order.end());
  if (!shrinks) std::ranges::reverse(order);
  std::erase_if(order, [&](int d) { return is_untouched(axes[d]); });
  // Two taps an axis skip most of an image that shrinks, so its four corners are read directly.
  const bool is_direct = shrinks && order.size() == 2 && options.mode != "cubic" && !options.antialiases;
  Element element = y;
  Shape shape = y.shape;
  for (const int d : order) {
    element = filtered(element, d, std::exchange(shape[d], axes[d].output), filter_of(node, options, axes[d], y.type));
    if (!is_direct || d == order.back()) element = y = node.compute(shape, element);
  }
  if (is_float(x.type)) return y;
  return mapped(node, y, [&](const Expr& value) {
    const Expr lowest = real(identity_of(Reducer::kMax, x.type));
    return cast(x.type, clamp(unary(Op::kRound, value), lowest, real(identity_of(Reducer::kMin, x.type))));
  });
}

Tensor lower_resize(const Node& node) {
  const Options options = options_of(node);
  const std::vector<ResizedAxis> axes = resized_axes(node, options);
  Shape shape;
  for (const ResizedAxis& axis : axes) {
    node.require(is_untouched(axis) ? Expr(true) : 0 < axis.input || eq(axis.output, 0),
                 "cannot enlarge an empty axis of ", node.input(0));
    shape.push_back(axis.output);
  }
  Tensor y = options.mode == "nearest" ? nearest(node, options, axes, shape) : interpolated(node, options, axes);
  if (!options.crops()) return y;
  return node.compute(shape, [&](const Exprs& i) {
    Expr is_inside = true;
    for (std::size_t d = 0; d < axes.size(); ++d) {
      const Expr at = source_coordinate(options, axes[d], i[d]);
      if (!is_untouched(axes[d])) is_inside = is_inside && 0 <= at && at <= real(axes[d].input - 1);
    }
    return select(is_inside, y(i), options.extrapolation);
  });
}

}  // namespace

void add_resize_operators(OperatorTable& table) {
  table.add("Resize", lower_resize);
  table.add("Upsample", lower_resize);
}

}  // namespace tilewright::frontend
