// Checking a model that draws random numbers.
#pragma once

#include "graph/graph.h"

namespace tilewright {

// Whether no two sessions give the same outputs.
bool draws_without_a_seed(const Graph& graph);

// The graph as it is built for a comparison, and never for a user: each run draws the numbers that the reference
// interpreter does.
Graph with_repeating_draws(Graph graph);

}  // namespace tilewright
