// Chooses each layer's precision under an error budget, and so its device.
//
//   1. Half of the samples calibrate the model.
//   2. A partition with every layer in one precision gives each layer's cycles in that, and an estimate of its noise.
//   3. Rounding each layer's result alone shows what its noise does to the outputs (sensitivity.h).
//   4. The knapsack turns an allowance of squared error into a mix. That mix is built, and judged in the emulator on
//   all
//      the samples. What it shows corrects the allowance, until a mix holds and no other promises much more.
//
// Nothing is timed, so the same samples give the same choice.
#pragma once

#include "compiler/accelerator/backend.h"

namespace tilewright {

// `backend` has no trade. These throw InputError for samples that are too few or unfit.
Trade choose_precisions(const AcceleratorBackend& backend, const TuneObserver& observer);

// The trade with its error on the options' samples, or a new choice if it does not hold on those.
Trade confirm_precisions(Trade trade, const AcceleratorBackend& backend);

}  // namespace tilewright
