// Inputs on which a workload can be checked and timed, and what the interpreter makes of them.
#pragma once

#include <cstdint>
#include <map>

#include "graph/workload.h"
#include "measure/worker/protocol.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

// Where a kernel finds its weights when the model calls it. Timing with the wrong one picks the wrong winners.
enum class Weights : std::uint8_t { kInCache, kInMemory };

// For some integer operands of a task, by position: the lowest and the highest of their values.
using OperandRanges = std::map<int, Interval>;

// The inputs keep results finite and sums of moderate size where they can, and indices in range.
Setting setting_for(const Workload& workload, const CpuTarget& target, Weights weights,
                    const OperandRanges& ranges = {});

// Whether the task stays within its operands on these inputs. Of a large task, only the probes are tried.
bool is_defined_on(const Workload& workload, const Setting& setting);

// Up to a few hundred of the output's elements, its corners among them.
Probes probes_for(const Workload& workload, const Setting& setting);

}  // namespace tilewright
