// Finds a model's trade in a log. `float32` is the backend of the model as it comes.
#pragma once

#include "compiler/backend.h"
#include "database/log.h"

namespace tilewright {

// The one for this very budget, these weights and sizes, and this target.
std::optional<Trade> exact_trade(const Log& log, const Backend& float32, const ErrorBudget& budget);

// Whether one keeps the budget on that CPU, though perhaps for other weights.
bool has_trade(const Log& log, const Backend& float32, const CpuTarget& cpu, const ErrorBudget& budget);
[[noreturn]] void refuse_for_want_of_trade(const Log& log, const Backend& float32, const ErrorBudget& budget);

// The best that keeps the options' budget on this CPU, which is the exact one if there is that. One for other weights
// is confirmed on the options' samples. Throws InputError if there is none, or if it needs samples and has none.
Trade best_logged_trade(const Log& log, const Backend& float32, const Testbed& testbed, const CompilerOptions& options);

}  // namespace tilewright
