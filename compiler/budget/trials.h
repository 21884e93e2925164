// Tries arithmetics whose instructions the tests only emulate, before a model runs with them.
#pragma once

#include <memory>
#include <vector>

#include "graph/workload.h"
#include "measure/runner.h"
#include "tilewright/options.h"

namespace tilewright {

// `offers` without those that need a trial and fail it. In a trial, a worker process runs the workload's default kernel
// and checks it against the interpreter, so a fault costs only that. With no `workers`, it is one on this machine.
std::vector<const Arithmetic*> without_failed_trials(std::vector<const Arithmetic*> offers, const Workload& workload,
                                                     const CpuTarget& target, std::shared_ptr<Runner> workers,
                                                     const Notes& on_warning);

}  // namespace tilewright
