// A cache is an output that continues an input, as a decoder's present keys do its past ones. It is told from the
// graph's structure, and never from names.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tilewright {

// Of a graph as it was imported.
std::vector<Cache> caches_of(const Graph& graph);

// The sizes of the caches' dimensions that the model leaves open, although it accepts only one value.
SizeValues sizes_implied_for_caches(const Graph& graph);

// Sets Graph::caches and Graph::is_decoder, and marks the caches that can be updated in place.
void find_caches(Graph& graph);

// Moves the steps that may refuse the inputs ahead of the rest, so that a refused run has not yet touched a cache.
void check_before_updating(Graph& graph);

}  // namespace tilewright
