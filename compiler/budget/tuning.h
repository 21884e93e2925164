// What an error budget adds to a tuning run: a choice before the search, and a check and a race after it.
#pragma once

#include "compiler/compilation.h"

namespace tilewright {

// Adopts the log's trade for this very budget, or else chooses one and logs it.
void settle_trade(Compilation& compilation, const TuneObserver& observer);

// Measures the error of the tuned build, if there are samples, and adopts and logs what follows from that. Returns
// whether layers had to be given up.
bool confirm_tuned_build(Compilation& compilation, const TuneObserver& observer);

// Races the tuned build against the log's best float32 build. `tuned` is the result of the search.
BudgetResult budget_result(Compilation& compilation, const TuneResult& tuned, const TuneOptions& options);

}  // namespace tilewright
