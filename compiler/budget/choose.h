// Chooses each layer's arithmetic under an error budget.
//
//   1. A Survey measures each layer's time in each arithmetic, and how far it alone then moves the outputs.
//   2. The knapsack turns an allowance of squared error into a mix. The largest allowance whose mix keeps the budget
//      on half of the samples is found by bisection.
//   3. That mix is built and judged on all the samples. While it fails, the allowance shrinks. So is a rival that
//      stores more tensors narrow.
//   4. A race gives its layers' times among their real neighbours. A better mix takes its place only if that holds too.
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
