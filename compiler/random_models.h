// Checking a model that draws random numbers.
#pragma once

#include "compiler/model.h"

namespace tilewright {

// Whether no two sessions give the same outputs.
bool draws_without_a_seed(const Model& model);

// The model as it is built for a comparison, and never for a user: each run draws the numbers that the reference
// interpreter does.
Model with_repeating_draws(Model model);

}  // namespace tilewright
