// What an error budget needs to know of each node that has layers.
#pragma once

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// In program order. `offload` has its verdicts and regions.
std::vector<Site> sites_of(const Lowering& lowering, const Offload& offload, const SizeValues& typical);

}  // namespace tilewright::accelerator
