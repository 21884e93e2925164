// Which arithmetic each kernel of a library computes in, so that a profile can rate it against the right peak. A
// library keeps this in its metadata, and only for the kernels that leave float32.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/workload.h"

namespace tilewright {

using Metadata = std::map<std::string, std::string>;

// The task's own, or int8 if it multiplies the bytes of a quantised model, or fast-functions if it only stores narrow.
const Arithmetic& arithmetic_of(const Task& task);
// The kind of factors whose peak limits it, as "int16" or "int8-amx". See measure/worker/peaks.h.
std::string factors_of(const Arithmetic& arithmetic);

Metadata with_kernel_arithmetics(Metadata metadata, const std::vector<WorkloadUse>& kernels);
// `workload` is a Workload::id().
const Arithmetic& kernel_arithmetic(const Metadata& metadata, const std::string& workload);
bool has_kernels_in(const Arithmetic& arithmetic, const Metadata& metadata);

}  // namespace tilewright
