// Puts regions into a graph in place of their nodes.
#pragma once

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// Takes regions that have only their operations, and lays out their memory. `graph` starts as the network's.
void splice(const Lowering& lowering, std::vector<Region>& regions, Graph& graph);

}  // namespace tilewright::accelerator
