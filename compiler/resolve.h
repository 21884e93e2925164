// Which schedule of a log serves each workload of a model. A selection is followed if there is one. Otherwise each
// workload takes its best record, or the nearest legal one, or its default.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/build.h"
#include "database/log.h"

namespace tilewright {

enum class Coverage : std::uint8_t {
  kTuned,     // The log has a record of this very workload on this very target.
  kBorrowed,  // The schedule was tuned for something like it.
  kDefault,
};

struct ResolvedWorkload {
  WorkloadUse use;
  Coverage coverage = Coverage::kDefault;
  Schedule schedule;
  std::string reason;  // For people: where the schedule comes from, or why the log has none.
};

struct Resolution {
  Recipe recipe;
  std::vector<ResolvedWorkload> workloads;  // In order of first use.
  std::optional<Selection> selection;       // The one that was followed.

  std::int64_t count(Coverage coverage) const;
};

Resolution resolve(const Model& model, const Log& log, const Target& target);

// For builds without --target. Throws InputError, listing the log's targets, if it has some and all are unlike `host`.
void require_like_target(const Log& log, const Target& host);

}  // namespace tilewright
