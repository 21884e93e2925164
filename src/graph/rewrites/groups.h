// Which stages share a task. A kernel keeps all but the last of them in the cache, a tile at a time.
#pragma once

#include <cstddef>
#include <set>

#include "graph/dataflow.h"

namespace tilewright {

// `last`, and the stages that exist only to serve it:
//   - the statistics of its rows, as in a softmax or a normalisation;
//   - for a product of packed weights, the normalisation of its rows;
//   - for a product that reads such rows, also the product that makes them, which is attention;
//   - for a window over each channel, the convolution that makes the channels.
std::set<std::size_t> group_ending_at(std::size_t last, const Graph& graph, Dataflow& flow);

}  // namespace tilewright
