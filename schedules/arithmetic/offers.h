// Which arithmetics are worth measuring for a layer.
#pragma once

#include <vector>

#include "graph/workload.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

// Those besides float32 that the target has, and that would change the kernel of a workload in float32.
std::vector<const Arithmetic*> arithmetics_for(const Workload& workload, const CpuTarget& target);

}  // namespace tilewright
