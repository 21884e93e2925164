// Pools over sliding windows and over whole images.
#include <algorithm>
#include <cmath>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/window.h"

namespace tilewright::frontend {
namespace {

const Tensor& image_of(const Node& node) { return node.input_of_rank(0, 3, Node::kAnyRank); }

Shape kernel_of(const Node& node) {
  if (!node.has_attribute("kernel_shape")) node.fail("the attribute 'kernel_shape' is missing");
  const Dims taps = per_spatial_axis(node, "kernel_shape", image_of(node).shape.size() - 2);
  return {taps.begin(), taps.end()};
}

// A window that overhangs the whole input by less than a stride gives one element in ONNX Runtime, and none by the
// specification. Models that pool a small image with a window meant for a larger one rely on the element.
void allow_short_input(const Node& node, WindowAxis& axis) {
  const Expr shortfall = axis.span() - axis.before - axis.after - axis.input;
  const Expr is_short = 0 < axis.input && 0 < shortfall && shortfall < axis.stride;
  const Expr shortest_fit = shortfall + axis.input;
  if (axis.stride == 1 || is_short.is(0) || (shortest_fit <= 1).is(1)) return;
  // Supporting this would cost the usual small windows a bounds check on every tap, only for images of one or two
  // pixels.
  constexpr std::int64_t kLargestUsualWindow = 3;
  if (!is_short.is(1) && (shortest_fit <= kLargestUsualWindow).is(1)) {
    node.require(!is_short, "its window of ", axis.span(),
                 " is longer than its input, and that was not compiled; fix the sizes with ", Term::kInputShapes);
    return;
  }
  axis.output = max(axis.output, select(is_short, 1, 0));
  axis.may_overhang = true;
}

Window pooling_window(const Node& node) {
  const bool rounds_up = node.flag("ceil_mode");
  Window window = sliding_window(node, part(image_of(node).shape, 2), kernel_of(node), rounds_up);
  if (rounds_up || auto_pad_of(node).starts_with("SAME")) return window;
  for (WindowAxis& axis : window) allow_short_input(node, axis);
  return window;
}

// One element of a pool's result.
struct PoolSite {
  Exprs at;
  Exprs taps;  // To reduce over.
  Tap tap;
  Expr element;  // Under the tap, which may be in the padding.

  Expr padded_with(const Expr& fill) const { return select(tap.is_inside, element, fill); }
};

Tensor pooled(const Node& node, const Window& window, const std::function<Expr(const PoolSite&)>& formula) {
  const Tensor& x = image_of(node);
  return node.compute(joined(part(x.shape, 0, 2), each(window, &WindowAxis::output)), [&](const Exprs& i) {
    const Exprs taps = reduction_axes(each(window, &WindowAxis::taps));
    const Tap tap = tap_of(window, part(i, 2), taps);
    return formula({i, taps, tap, x(joined(part(i, 0, 2), tap.position))});
  });
}

// Reduces one axis of an image, over its padding too.
Tensor reduced_along(const Node& node, Reducer reducer, const Tensor& x, int d, const WindowAxis& along) {
  if (along.taps.is(1) && along.output == along.input && along.stride == 1 && along.before.is(0)) return x;
  return node.compute(replaced(x.shape, d, along.output), [&](const Exprs& i) {
    const Exprs taps = reduction_axes({along.taps});
    const Tap tap = tap_of({along}, {i[d]}, taps);
    return reduce(reducer, taps,
                  select(tap.is_inside, x(replaced(i, d, tap.position[0])), identity_of(reducer, x.type)));
  });
}

// A long window is a window of shorter ones: 128 taps are 8 neighbours, and then 16 of those results, 8 apart.
std::vector<WindowAxis> in_two_levels(const WindowAxis& whole) {
  constexpr std::int64_t kShortestDivided = 24;
  const std::int64_t taps = whole.taps->integer;
  auto inner = static_cast<std::int64_t>(std::sqrt(taps));
  while (taps % inner != 0) --inner;
  if (taps < kShortestDivided || inner == 1 || whole.stride != 1) return {whole};
  WindowAxis first = whole;
  first.taps = inner;
  first.output = whole.output + (taps - inner) * whole.dilation;
  return {first,
          {.input = first.output, .output = whole.output, .taps = taps / inner, .dilation = inner * whole.dilation}};
}

// Where wide windows overlap, one axis at a time takes far fewer steps. Nothing for other windows.
std::optional<Tensor> pooled_by_axes(const Node& node, Reducer reducer, const Window& window) {
  constexpr std::int64_t kLargestWhole = 25;
  std::int64_t overlap = 1;
  for (const WindowAxis& axis : window) overlap *= std::max<std::int64_t>(axis.taps->integer / axis.stride, 1);
  if (overlap <= kLargestWhole || product(each(window, &WindowAxis::output))->bounds.max <= kLargestWhole)
    return std::nullopt;
  Tensor y = image_of(node);
  for (int d = 2; const WindowAxis& axis : window) {
    for (const WindowAxis& level : in_two_levels(axis)) y = reduced_along(node, reducer, y, d, level);
    ++d;
  }
  return y;
}

Values lower_max_pool(const Node& node) {
  const Tensor& x = image_of(node);
  const Window window = pooling_window(node);
  const bool is_column_major = node.flag("storage_order");
  const std::optional<Tensor> by_axes = pooled_by_axes(node, Reducer::kMax, window);
  const Tensor y = by_axes ? *by_axes : pooled(node, window, [&](const PoolSite& site) {
    return reduce(Reducer::kMax, site.taps, site.padded_with(identity_of(Reducer::kMax, x.type)));
  });
  if (!node.has_output(1)) return y;

  const Shape image = part(x.shape, 2);
  const Tensor first_peak = pooled(node, window, [&](const PoolSite& site) {
    const Expr is_peak =
        select(site.tap.is_inside, eq(site.element, y(site.at)) || ne(site.element, site.element), false);
    return reduce(Reducer::kMin, site.taps,
                  select(is_peak, flatten_index(site.tap.position, image), product(image) - 1));
  });
  return Tensors{y, node.compute(y.shape, [&](const Exprs& i) {
                   const Exprs place = unflatten_index(first_peak(i), image);
                   const Expr in_image =
                       is_column_major ? flatten_index({place.rbegin(), place.rend()}, {image.rbegin(), image.rend()})
                                       : first_peak(i);
                   return (i[0] * x.extent(1) + i[1]) * product(image) + in_image;
                 })};
}

// How many taps of the window at `at` fall on the input, or on the input and its padding.
Expr counted_taps(const WindowAxis& axis, const Expr& at, bool counts_padding) {
  if (!axis.may_overhang && (counts_padding || (axis.before.is(0) && axis.after.is(0)))) return axis.taps;
  const auto taps_below = [&](const Expr& limit) {
    return clamp(ceil_div(limit - axis.position(at, 0), axis.dilation), 0, axis.taps);
  };
  return counts_padding ? taps_below(axis.input + axis.after) : taps_below(axis.input) - taps_below(0);
}

Tensor lower_average_pool(const Node& node) {
  const Window window = pooling_window(node);
  const bool counts_padding = node.flag("count_include_pad");
  // Before opset 19, ONNX Runtime counts the part of a window that overhangs a short input as padding.
  const bool counts_all = counts_padding && node.opset() < 19 && !node.flag("ceil_mode");
  const auto count_at = [&](const Exprs& at) {
    Expr count = 1;
    for (std::size_t d = 0; d < window.size(); ++d) {
      count = count * (counts_all ? window[d].taps : counted_taps(window[d], at[d], counts_padding));
    }
    return cast(image_of(node).type, max(count, 1));
  };
  const Shape places = each(window, &WindowAxis::output);
  const Expr anywhere = count_at(axes_of(places));
  const auto counts = anywhere->contains(Op::kAxis) ? std::optional(node.compute(places, count_at)) : std::nullopt;
  const std::optional<Tensor> totals = pooled_by_axes(node, Reducer::kSum, window);
  return pooled(node, window, [&](const PoolSite& site) {
    return (totals ? (*totals)(site.at) : sum(site.taps, site.padded_with(0))) /
           (counts ? (*counts)(part(site.at, 2)) : anywhere);
  });
}

Expr lp_norm(const Node& node, const Exprs& axes, const Expr& element) {
  const std::int64_t p = node.integer("p", 2);
  if (p < 1) node.fail("the attribute 'p' must be positive");
  if (p == 1) return sum(axes, abs(element));
  if (p == 2) return sqrt(sum(axes, element * element));
  return math(MathFunction::kPow, sum(axes, math(MathFunction::kPow, abs(element), p)), 1 / static_cast<double>(p));
}

Tensor lower_max_unpool(const Node& node) {
  const Tensor& x = image_of(node);
  require_shape(node, node.input(1), x.shape, "the tensor of indices");
  Shape natural = part(x.shape, 0, 2);
  for (const WindowAxis& axis : window_attributes(node, part(x.shape, 2), kernel_of(node))) {
    natural.push_back(size_of(node, (axis.input - 1) * axis.stride + axis.span() - axis.before - axis.after));
  }
  // The indices are flat positions in the result, as MaxPool gives them for an input of that shape.
  const Shape shape = node.has_input(2) ? shape_of(node, integers_of(node, node.input(2))) : natural;
  const Tensor zeros = node.compute({product(shape)}, [&](const Exprs&) { return zero_of(node, x.type); });
  const Shape flat{product(x.shape)};
  return reshaped(node,
                  node.apply("ScatterElements", {zeros, reshaped(node, node.input(1), flat), reshaped(node, x, flat)}),
                  shape);
}

AxisFlags spatial_axes(const Node& node) {
  const int rank = node.input_of_rank(0, 2, Node::kAnyRank).rank();
  return axis_range(2, rank, rank);
}

}  // namespace

void add_pooling_operators(OperatorTable& table) {
  table.add("AveragePool", lower_average_pool);
  table.add("MaxPool", lower_max_pool);
  table.add("MaxUnpool", lower_max_unpool, Halves::kMoved);
  table.add("LpPool", [](const Node& node) {
    return pooled(node, pooling_window(node),
                  [&](const PoolSite& site) { return lp_norm(node, site.taps, site.padded_with(0)); });
  });
  table.add("GlobalAveragePool", [](const Node& node) { return mean_of(node, node.input(0), spatial_axes(node)); });
  table.add("GlobalMaxPool",
            [](const Node& node) { return reduced(node, Reducer::kMax, node.input(0), spatial_axes(node)); });
  table.add("GlobalLpPool", [](const Node& node) {
    const Tensor& x = node.input(0);
    return reduced(node, x.shape, spatial_axes(node), x.rank(),
                   [&](const ReductionSite& site) { return lp_norm(node, site.axes, x(site.at)); });
  });
}

}  // namespace tilewright::frontend
