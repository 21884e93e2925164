// What a trade means for an accelerator: a precision for each layer, and the calibration that it was measured with.
#pragma once

#include "accelerator/partition/offload.h"
#include "database/trade.h"

namespace tilewright {

OffloadOptions with_choices(OffloadOptions settings, const Trade& trade);

// Whether the trade puts exactly these layers on the accelerator, and in their precisions.
bool lists(const Trade& trade, std::span<const Site> sites);

}  // namespace tilewright
