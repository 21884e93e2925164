#include "schedules/forms/winograd/patched_convolution.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace tilewright {

PatchedConvolution::PatchedConvolution(const Anatomy& anatomy, std::int64_t tile, const Context& context)
    : root(anatomy.roots[0]),
      image(anatomy.operands[0]),
      weights(anatomy.operands[1].value),
      roles(roles_of(root, context)),
      patch(WinogradPatch::fitting(tile, anatomy).value()),
      patch_axes(roles.rows),
      channel_axes(roles.reduced) {
  for (const auto& [window, line] : std::views::zip(image.windows, patch.lines())) {
    const Expr patches = ceil_div(extent_of(window.position), line.outputs() * window.dilation) * window.dilation;
    std::ranges::replace(patch_axes, window.position, axis(window.position->name, patches));
    std::erase(channel_axes, window.tap);
  }
  channel = axis("channel", product(extents_of(channel_axes)));
}

Expr PatchedConvolution::first_output(const Bindings& corner, const Window& window, const WinogradLine& line) {
  const Expr& number = corner.at(window.position->name);
  return floor_div(number, window.dilation) * window.dilation * line.outputs() + floor_mod(number, window.dilation);
}

Expr PatchedConvolution::bind_point(const Bindings& corner, std::int64_t point, Expr Window::* along,
                                    Bindings& bindings) const {
  const bool is_input = along == &Window::span;
  const std::int64_t width = is_input ? patch.lines()[1].frequencies() : patch.lines()[1].outputs();
  Expr exists = true;
  for (const auto& [window, line, offset] :
       std::views::zip(image.windows, patch.lines(), std::array{point / width, point % width})) {
    const Expr position =
        first_output(corner, window, line) * (is_input ? line.stride() : 1) + offset * window.dilation;
    bindings.insert_or_assign((window.*along)->name, position);
    exists = exists && position < extent_of(window.*along);
  }
  return exists;
}

}  // namespace tilewright
