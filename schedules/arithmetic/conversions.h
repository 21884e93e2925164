// The loops that narrow a product's factors while the model runs. Their locals come from product.h.
#pragma once

#include "schedules/emit/blocking.h"

namespace tilewright {

// One local's nest, once it is placed.
std::vector<TiledNest> tiled_conversion(const Nest& nest, const Context& context);

// Adds a phase that computes all of the locals, with its threads dividing the rows. Returns `reader`, which is not yet
// cut into work items, with its loads of them placed.
Nest convert_once(const std::vector<Local>& locals, const Nest& reader, const Context& context, Outline& outline);

}  // namespace tilewright
