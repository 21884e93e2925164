// Chooses each layer's arithmetic under an error budget.
//
//   1. A Survey measures each layer's time in each arithmetic, and how far it alone then moves the outputs.
//   2. The knapsack turns an allowance of squared error into a mix. The largest allowance whose mix keeps the budget
//      on half of the samples is found by bisection.
//   3. That mix, and a rival that stores more tensors narrow, are built and judged on all the samples. While one fails,
//      its allowance shrinks.
//   4. A race picks the faster, and gives the layers' times among their real neighbours. If those suggest a better mix,
//      it has to hold too.
#pragma once

#include "compiler/backend.h"
#include "database/trade.h"

namespace tilewright {

// Both throw InputError for samples that are too few or unfit, and for a metric's command that fails.
Trade choose_arithmetic(const Backend& float32, const Testbed& testbed, const CompilerOptions& options,
                        const TuneObserver& observer);

// Measures the error of the trade's build with these schedules, and gives up its costliest layers until the budget
// holds. The result is for the present weights.
Trade confirm(Trade trade, const Plan& schedules, const Backend& float32, const Testbed& testbed,
              const CompilerOptions& options);

}  // namespace tilewright
