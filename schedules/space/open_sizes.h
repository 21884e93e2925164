// An open extent that is typically 1, such as a batch, says nothing about the products that it will be the rows of.
#pragma once

#include <optional>

#include "schedules/analysis/anatomy.h"

namespace tilewright {

// The workload with enough rows and columns for whole register tiles, if it is a product whose own are open and fewer.
std::optional<Workload> with_whole_tiles(const Anatomy& anatomy, const Context& context);

}  // namespace tilewright
