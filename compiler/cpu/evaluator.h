// Compiles a workload's candidates to machine code, which a worker checks against the default kernel and times.
#pragma once

#include "compiler/model.h"
#include "search/kernels/evaluator.h"

namespace tilewright {

// Null if the task reads outside its operands on every input that could be found for it, as it may at sizes that the
// model never reaches. `has_run` says that it has run inside the model.
std::unique_ptr<Evaluator> kernel_evaluator(const Workload& workload, const CpuTarget& target, const Model& model,
                                            std::uint64_t seed, bool has_run);

}  // namespace tilewright
