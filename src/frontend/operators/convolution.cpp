// Convolutions, and Col2Im, the transpose of im2col.
#include <algorithm>

#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/window.h"

namespace tilewright::frontend {
namespace {

std::int64_t groups_of(const Node& node, const Tensor& x, const Tensor& weights) {
  if (x.rank() < 3 || weights.rank() != x.rank()) {
    node.fail("the input ", x, " and the weights ", weights, " must have the same rank, of 3 or more");
  }
  if (const Dims taps = node.integers("kernel_shape"); !taps.empty()) {
    require_shape(node, weights, joined(part(weights.shape, 0, 2), {taps.begin(), taps.end()}), "the kernel");
  }
  const std::int64_t groups = node.integer("group", 1);
  node.require(Expr(groups > 0) && eq(floor_mod(weights.extent(0), groups), 0), "the weights ", weights,
               " do not divide into ", groups, " groups");
  return groups;
}

Tensor convolved(const Node& node, const Tensor& x, const Tensor& weights, const std::optional<Tensor>& bias,
                 const Window& window, std::int64_t groups) {
  const Expr per_group = floor_div(weights.extent(0), groups);
  return node.compute(joined({x.extent(0), weights.extent(0)}, each(window, &WindowAxis::output)), [&](const Exprs& i) {
    const Exprs r = reduction_axes(part(weights.shape, 1));
    const Tap tap = tap_of(window, part(i, 2), part(r, 1));
    const Expr channel = groups == 1 ? r[0] : floor_div(i[1], per_group) * weights.extent(1) + r[0];
    const Expr total =
        sum(r, select(tap.is_inside, x(joined({i[0], channel}, tap.position)), 0) * weights(joined({i[1]}, r)));
    return bias ? total + (*bias)({i[1]}) : total;
  });
}

// Here `before` and `after` are cut off the full result, and `output` is what remains.
Window transposed_window(const Node& node, const Tensor& x, const Tensor& weights) {
  Window window = window_attributes(node, part(x.shape, 2), part(weights.shape, 2));
  const std::string padding = auto_pad_of(node);
  Dims extra = node.integers("output_padding");
  if (extra.empty()) extra.assign(window.size(), 0);
  Dims asked = node.integers("output_shape");
  if (asked.size() == x.shape.size()) asked.erase(asked.begin(), asked.begin() + 2);
  if (extra.size() != window.size() || (!asked.empty() && asked.size() != window.size())) {
    node.fail("the attributes 'output_padding' and 'output_shape' need one number for each spatial axis of ", x);
  }
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Expr full = (axis.input - 1) * axis.stride + axis.span() + extra[i];
    if (padding == "VALID") axis.before = axis.after = 0;
    if (!asked.empty() || padding.starts_with("SAME")) {
      const Expr wanted = asked.empty() ? min(axis.input * axis.stride, full) : Expr(asked[i]);
      split_padding(axis, max(full - wanted, 0), padding == "SAME_UPPER");
      axis.output = size_of(node, wanted);
    } else {
      axis.output = size_of(node, full - axis.before - axis.after);
    }
  }
  return window;
}

// Where a phase's tap lies in the model's own kernel, and whether it does.
Tap own_tap(const Window& window, const Window& dense, const Exprs& phase, const Exprs& taps) {
  Tap own;
  for (std::size_t d = 0; d < window.size(); ++d) {
    const Expr offset = phase[d] + (dense[d].taps - 1 - taps[d]) * window[d].stride;
    own.is_inside = own.is_inside && offset < window[d].span() && eq(floor_mod(offset, window[d].dilation), 0);
    own.position.push_back(floor_div(offset, window[d].dilation));
  }
  return own;
}

// If the stride does not divide the kernel, some phases lack taps: 7 of 16 for a 3x3 kernel at a stride of 2. With
// enough channels it is then cheaper to multiply each input by the real taps alone, and to add those products up.
bool should_add_products(const Window& window, const Window& dense, const Expr& inputs_per_group) {
  constexpr std::int64_t kManyChannels = 64;
  Expr padded = 1;
  for (std::size_t d = 0; d < window.size(); ++d) padded = padded * dense[d].taps * window[d].stride;
  return (inputs_per_group >= kManyChannels && 3 * product(each(window, &WindowAxis::taps)) <= 2 * padded).is(1);
}

Tensor phases_from_products(const Node& node, const Window& window, const Window& dense, const Shape& channels,
                            const std::optional<Tensor>& bias) {
  const Tensor& x = node.input(0);
  const Tensor& weights = node.input(1);
  const Expr inputs_per_group = floor_div(weights.extent(0), channels.front());
  const Shape columns = joined(joined({channels.front()}, part(weights.shape, 2)), {channels.back()});
  const Tensor products = node.compute(replaced(x.shape, 1, product(columns)), [&](const Exprs& i) {
    const Exprs column = unflatten_index(i[1], columns);
    const Exprs r = reduction_axes({inputs_per_group});
    const Expr input = column.front() * inputs_per_group + r[0];
    return sum(r, x(replaced(i, 1, input)) * weights(joined({input, column.back()}, part(column, 1, x.rank() - 1))));
  });
  return node.compute(joined({x.extent(0), product(channels)}, each(dense, &WindowAxis::output)), [&](const Exprs& i) {
    const Exprs channel = unflatten_index(i[1], channels);
    const Exprs taps = reduction_axes(each(dense, &WindowAxis::taps));
    const Tap pixel = tap_of(dense, part(i, 2), taps);
    const Tap own = own_tap(window, dense, part(channel, 1), taps);
    const Expr column = flatten_index(joined(joined({channel.front()}, own.position), {channel.back()}), columns);
    const Expr total =
        sum(taps, select(pixel.is_inside && own.is_inside, products(joined({i[0], column}, pixel.position)), 0));
    return bias ? total + (*bias)({i[1]}) : total;
  });
}

// Sub-pixel convolution. Outputs whose positions are equal modulo the stride (one phase) use the same taps, so one
// ordinary convolution makes each phase as channels of its own, and never multiplies the zeros between inputs.
Tensor lower_conv_transpose(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor& weights = node.input(1);
  const std::optional<Tensor> bias = node.optional_input(2);
  const std::int64_t groups = groups_of(node, x, weights);
  node.require(eq(x.extent(1), weights.extent(0)), "the weights ", weights, " do not fit the channels of ", x);
  const Expr inputs_per_group = floor_div(weights.extent(0), groups);
  const Expr& outputs_per_group = weights.extent(1);
  if (bias) require_shape(node, *bias, {outputs_per_group * groups}, "the bias");

  const Window window = transposed_window(node, x, weights);
  Window dense;
  Shape channels{groups};  // The group, the phase along each axis, and the channel within the group.
  for (const WindowAxis& axis : window) {
    const Expr taps = ceil_div(axis.span(), axis.stride);
    const Expr first = floor_div(axis.before, axis.stride);
    const Expr last = floor_div(axis.before + axis.output - 1, axis.stride);
    dense.push_back({.input = axis.input,
                     .output = last - first + 1,
                     .taps = taps,
                     .before = taps - 1 - first,
                     .after = last + 1 - axis.input});
    channels.emplace_back(axis.stride);
  }
  channels.push_back(outputs_per_group);

  const Shape kernel_shape = joined({product(channels), inputs_per_group}, each(dense, &WindowAxis::taps));
  const Tensor kernel = node.compute(kernel_shape, [&](const Exprs& i) {
    const Exprs channel = unflatten_index(i[0], channels);
    const Tap own = own_tap(window, dense, part(channel, 1), part(i, 2));
    return select(own.is_inside,
                  weights(joined({channel.front() * inputs_per_group + i[1], channel.back()}, own.position)), 0);
  });
  const auto phase_bias = bias.transform([&](const Tensor& given) {
    return node.compute({kernel.extent(0)}, [&](const Exprs& i) {
      const Exprs channel = unflatten_index(i[0], channels);
      return given({channel.front() * outputs_per_group + channel.back()});
    });
  });
  const Tensor phases = should_add_products(window, dense, inputs_per_group)
                            ? phases_from_products(node, window, dense, channels, phase_bias)
                            : convolved(node, x, kernel, phase_bias, dense, groups);

  return node.compute(joined({x.extent(0), outputs_per_group * groups}, each(window, &WindowAxis::output)),
                      [&](const Exprs& i) {
                        Exprs channel = unflatten_index(i[1], {groups, outputs_per_group});
                        Exprs at;
                        for (std::size_t d = 0; d < window.size(); ++d) {
                          const Expr position = i[2 + d] + floor_mod(window[d].before, window[d].stride);
                          channel.insert(channel.end() - 1, floor_mod(position, window[d].stride));
                          at.push_back(floor_div(position, window[d].stride));
                        }
                        return phases(joined({i[0], flatten_index(channel, channels)}, at));
                      });
}

Tensor lower_col2im(const Node& node) {
  const Tensor& columns = node.input_of_rank(0, 3);
  const Shape image = shape_of(node, integers_of(node, node.input(1)));
  const Shape block = shape_of(node, integers_of(node, node.input(2)));
  if (image.size() != block.size()) node.fail("the image has ", image.size(), " axes, but a block has ", block.size());
  const Window window = sliding_window(node, image, block);
  const Shape places = each(window, &WindowAxis::output);
  const Expr channels = floor_div(columns.extent(1), product(block));
  require_shape(node, columns, {columns.extent(0), channels * product(block), product(places)}, "the input");
  return node.compute(joined({columns.extent(0), channels}, image), [&](const Exprs& i) {
    const Exprs taps = reduction_axes(block);
    Exprs place;
    Expr exists = true;
    for (std::size_t d = 0; d < window.size(); ++d) {
      const Expr start = i[2 + d] - window[d].position(0, taps[d]);
      place.push_back(floor_div(start, window[d].stride));
      exists = exists && eq(floor_mod(start, window[d].stride), 0) && within(place[d], places[d]);
    }
    const Expr row = i[1] * product(block) + flatten_index(taps, block);
    return sum(taps, select(exists, columns({i[0], row, flatten_index(place, places)}), 0));
  });
}

}  // namespace

std::int64_t convolution_groups(const Node& node, const Tensor& x, const Tensor& weights,
                                const std::optional<Tensor>& bias) {
  const std::int64_t groups = groups_of(node, x, weights);
  node.require(eq(x.extent(1), weights.extent(1) * groups), "the input ", x, " has ", x.extent(1),
               " channels, but the weights ", weights, " in ", groups, groups == 1 ? " group" : " groups", " take ",
               weights.extent(1) * groups);
  if (bias) require_shape(node, *bias, {weights.extent(0)}, "the bias");
  return groups;
}

Tensor convolution(const Node& node, const Tensor& x, const Tensor& weights, const std::optional<Tensor>& bias) {
  const std::int64_t groups = convolution_groups(node, x, weights, bias);
  return convolved(node, x, weights, bias, sliding_window(node, part(x.shape, 2), part(weights.shape, 2)), groups);
}

void add_convolution_operators(OperatorTable& table) {
  table.add("Col2Im", lower_col2im);
  table.add("Conv",
            [](const Node& node) { return convolution(node, node.input(0), node.input(1), node.optional_input(2)); });
  table.add("ConvTranspose", lower_conv_transpose);
}

}  // namespace tilewright::frontend
