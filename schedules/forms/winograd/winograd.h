// Winograd's algorithm in two dimensions, for windows of 3 to 5 taps, strides of 1 or 2 and constant weights. It trades
// multiplications for additions, larger weights and, in float, some accuracy.
#pragma once

#include "schedules/forms/form.h"

namespace tilewright {

namespace decision {
extern const Decision kWinogradTile;  // The m of F(m, 3). Longer or strided windows, and bytes, may get less.
}  // namespace decision

Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs);

}  // namespace tilewright
