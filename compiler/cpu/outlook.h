// What an error budget would probably gain on a model that is tuned in float32. Nothing is run: the kernels' times are
// those of its race, and the speed of narrow products follows from the target's instructions.
#pragma once

#include "runtime/os/cpu_target.h"
#include "search/plans/resolve.h"

namespace tilewright {

// Speed-ups of the whole model, if every matrix product of floats had such factors. They are 1 where the target has no
// instruction for them, or the model has no such products or no race.
struct BudgetOutlook {
  double in_16_bits = 1;
  double in_8_bits = 1;
};

BudgetOutlook budget_outlook(const Resolution& resolution, const CpuTarget& target);

}  // namespace tilewright
