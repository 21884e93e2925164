// A convolution as Winograd's form sees it: patches of outputs, and one axis for all input channels.
#pragma once

#include <cstdint>

#include "schedules/forms/winograd/patch.h"

namespace tilewright {

struct PatchedConvolution {
  PatchedConvolution(const Anatomy& anatomy, std::int64_t tile, const Context& context);

  DType type() const { return weights.type(); }

  // The first output of the patch at `corner`. With a dilation, neighbouring patches interleave.
  static Expr first_output(const Bindings& corner, const Window& window, const WinogradLine& line);
  // Binds `along` of each window to a point of a patch's inputs or outputs, and says whether that point exists.
  Expr bind_point(const Bindings& corner, std::int64_t point, Expr Window::* along, Bindings& bindings) const;

  const Nest& root;
  const Operand& image;
  const Expr& weights;
  Roles roles;
  WinogradPatch patch;
  Exprs patch_axes;    // The rows, with each window's position counted in patches.
  Exprs channel_axes;  // The reduction, without the windows' taps.
  Expr channel;
};

}  // namespace tilewright
