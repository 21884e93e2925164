// Judges a narrowed build by its error budget.
#pragma once

#include "compiler/compilation.h"
#include "compiler/verify/data_sets.h"

namespace tilewright {

// What the library promises for inputs that were not among its samples, with a note. Nothing if it narrows no layer.
std::optional<ErrorBudget> allowance_of(const LibraryInfo& library, const Notes& on_note);

// Shapes, NaNs and infinities must match whatever the metric, and for a command nothing else is compared.
std::vector<DataSetResult> results_within(const ErrorBudget& allowance, const Library& library,
                                          const std::vector<DataSet>& sets);

// The model's `library` against its `float32` build, on the options' samples.
std::vector<DataSetResult> results_on_samples(Compilation& compilation, const ErrorBudget& allowance,
                                              const Library& library, const Library& float32);

}  // namespace tilewright
