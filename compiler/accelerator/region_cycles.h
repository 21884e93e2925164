// What a plan makes of a whole region: its program, and that program's cycles beside the baseline's.
#pragma once

#include <cstdint>
#include <vector>

#include "accelerator/partition/offload.h"
#include "graph/rewrites/plan.h"
#include "schedules/accelerator/layer_space.h"
#include "schedules/accelerator/region_program.h"

namespace tilewright {

// The plan's schedule, or else the baseline.
Schedule schedule_in(const Plan& plan, const Operation& operation, const LayerSpace& space);

// What a library runs. The region must outlive it.
RegionProgram region_program(const Region& region, const Offload& offload, const Plan& plan);

// Of one run of a region, which starts with an empty cache.
struct RegionCycles {
  std::int64_t baseline = 0;  // As Gemmini's library would run it: its tiles, and a launch for each layer.
  std::int64_t tuned = 0;     // Of its program.
  std::int64_t saved_by_residents = 0;
  std::vector<bool> is_joined;  // For each operation.
  std::vector<bool> keeps_result;
};
std::vector<RegionCycles> region_cycles(const Offload& offload, const Plan& plan);

}  // namespace tilewright
