#pragma once

#include "link/kernel_set.h"
#include "schedules/space/space.h"

namespace tilewright {

// With plain layouts. `graph` is optimised.
inline ScheduledGraph with_default_schedules(const Graph& graph, const CpuTarget& target,
                                             const std::vector<SizeValues>& typical = {{}}) {
  return {graph, std::vector<Layout>(graph.tensors.size()), typical, [target](const Workload& workload) {
            const Space space(workload, target);
            return space.lower(space.default_schedule());
          }};
}

}  // namespace tilewright
