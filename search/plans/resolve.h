// The plan that a log gives a model. A selection is followed if there is one. Otherwise each workload takes its best
// record, or the nearest legal one, or its default. Nothing is measured.
#pragma once

#include "database/log.h"
#include "search/tunable.h"
#include "tilewright/tasks.h"

namespace tilewright {

struct ResolvedWorkload {
  WorkloadUse use;
  Coverage coverage = Coverage::kDefault;
  Schedule schedule;
  std::string reason;  // For people: where the schedule comes from, or why the log has none.
};

struct Resolution {
  Plan plan;
  std::vector<ResolvedWorkload> workloads;  // In order of first use.
  std::optional<Selection> selection;       // The one that was followed.
  Tasks host_tasks;                         // Those of Tunable::host(). `plan` has their schedules too.

  std::int64_t count(Coverage coverage) const;
  Tasks tasks() const;
};

Resolution resolve(const Tunable& model, const Log& log);

}  // namespace tilewright
