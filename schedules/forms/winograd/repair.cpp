#include "schedules/forms/winograd/repair.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "schedules/emit/operands.h"

namespace tilewright {
namespace {

// Channels may differ in scale, so each one's energy is weighted by the sum of its squared weights.
Expr gain_of_channel(const PatchedConvolution& layer, const Context& context, Outline& outline) {
  Bindings digits;
  bind_digits(layer.channel_axes, layer.channel, digits);
  const Expr weight = substitute(layer.weights, digits);
  Exprs others = layer.roles.columns;
  others.insert(others.end(), {layer.image.windows[0].tap, layer.image.windows[1].tap});
  return tabulate(sum(others, weight * weight), {layer.channel}, context, outline);
}

// Outputs past the edge repeat the last real one.
TiledNest plain_patch(const PatchedConvolution& layer, const PatchPlace& place, const Bindings& corner, Tiling tiling,
                      const Context& context, Outline& outline) {
  const Expr& all_columns = place.all_columns;
  Bindings bindings = corner;
  bind_digits(layer.roles.columns, all_columns, bindings);
  bind_digits(layer.channel_axes, layer.channel, bindings);
  Exprs axes{place.column};
  for (const auto& [window, line] : std::views::zip(layer.image.windows, layer.patch.lines())) {
    const std::string& name = window.position->name;
    axes.push_back(axis(name + "_in_patch", line.outputs()));
    const Expr first = PatchedConvolution::first_output(corner, window, line);
    const Expr& extent = extent_of(window.position);
    bindings[name] =
        min(first + axes.back() * window.dilation, extent - 1 - floor_mod(extent - 1 - first, window.dilation));
  }
  const Exprs steps{layer.image.windows[0].tap, layer.image.windows[1].tap, layer.channel};
  const Panels panels({all_columns}, steps, tiling);
  const int buffer = outline.add_buffer(
      {.role = BufferRole::kPacked, .type = layer.type(), .elements = panels.elements, .is_cold = true});
  const Expr packed = load(layer.type(), buffer, {panels.offset});
  panels.fill({{packed, substitute(layer.weights, bindings)}}, context, outline);

  const Expr total = variable("total", layer.type(), 1);
  const Nest epilogue = substitute(with_replaced(layer.root, layer.root.reduction().value(), total), bindings, axes);
  const Nest whole = with_replaced(epilogue, total, sum(steps, substitute(layer.image.value, bindings) * packed));
  const std::int64_t width = tiling.points_along(all_columns);
  const std::int64_t row = layer.patch.lines()[1].outputs();
  const bool row_fits = (row + 1) * width < context.target.vector_registers * tiling.lanes;
  tiling.points = {{all_columns->name, width}, {axes.back()->name, row_fits ? row : 1}};
  tiling.unroll = 1;
  tiling.prefetch = tiling.prefetch_data = false;
  return {substitute(whole, {{all_columns->name, place.global_column}}, axes), tiling};
}

}  // namespace

Repair winograd_repair(const PatchedConvolution& layer, const PatchPlace& place, const Expr& squares,
                       const Expr& region, const Tiling& tiling, const Context& context, Outline& outline) {
  const Expr& regions = extent_of(region);
  const int buffer = outline.add_buffer({BufferRole::kScratch, layer.type(), regions * (place.patch->bounds.max + 1)});
  const auto energy = [&](const Expr& of) { return load(layer.type(), buffer, {place.patch * regions + of}); };
  Nest survey{{place.patch, region},
              {{energy(region), sum({layer.channel}, squares * gain_of_channel(layer, context, outline))}}};
  std::erase(survey.axes, Expr(0));
  const Schedule along_channels{.decisions = {{decision::kVectorAxis, vector_axis_number(survey, layer.channel)},
                                              {decision::kRows, std::min<std::int64_t>(regions->integer, 5)}}};

  Bindings corner;
  bind_digits(layer.patch_axes, place.global_patch, corner);
  Expr least_core = Expr::real(layer.type(), INFINITY);
  for (const auto& [k, output] : std::views::enumerate(layer.patch.first_outputs_of_cores())) {
    Bindings unused;
    const Expr exists = layer.bind_point(corner, output, &Window::position, unused);
    least_core = min(least_core, select(exists, energy(k + 1), INFINITY));
  }
  // Even data gives a ratio of 4 to 20. At this one, a lone pixel is 90 times as large as those around it.
  constexpr float kLargestRatio = 2048;
  const Expr is_even = energy(0) - least_core * kLargestRatio <= 0;  // False for NaN, and so for two infinities.
  Bindings first;
  const Expr has_outputs = layer.bind_point(corner, 0, &Window::position, first);
  return {.survey = {{survey, make_tiling(survey, along_channels, context)}},
          .parts = place.patch.is(0) ? Exprs{} : Exprs{place.patch},
          .is_needed = has_outputs && !is_even,
          .plain = plain_patch(layer, place, corner, tiling, context, outline)};
}

}  // namespace tilewright
