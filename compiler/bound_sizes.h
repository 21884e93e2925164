// Typical values for the sizes that a model binds as it runs, worked out without running it.
#pragma once

#include "graph/graph.h"

namespace tilewright {

// Gives each such size that `sizes` lacks a value. One that follows from shapes and constants is exact, and the rest
// are guesses. Returns whether a kernel depends on a guess.
bool complete_sizes(const Graph& graph, SizeValues& sizes);

}  // namespace tilewright
