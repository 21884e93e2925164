// Skipping the taps of a window that fall into its zero padding, for a whole register tile at once.
#pragma once

#include "schedules/analysis/anatomy.h"

namespace tilewright {

// Whether the task is a convolution of floats, not depthwise, whose first operand is a window over zero padding.
bool can_skip_padding(const Anatomy& anatomy, const Context& context);
// The share of that operand's taps that fall on the image, at the typical sizes.
double share_on_image(const Operand& operand, const Context& context);
// With the taps as the outermost axes of the sum, so that one test serves all the channels.
Nest with_taps_outermost(const Nest& nest, const Operand& operand);

// The conditions of a product's zero padding that the reduced axis at `level` settles, given the axes outside it.
// Where one is false, all the terms within are zero. A condition on the vector axis differs from lane to lane, and is
// left out.
Exprs padding_settled_at(const Exprs& reduced, std::size_t level, const Expr& term, const Expr& vector_axis);

}  // namespace tilewright
