// One graph that holds every layer in each of its arithmetics, so that any mix of them can be run without a build.
#pragma once

#include <span>

#include "graph/layout.h"
#include "graph/narrow/narrow.h"

namespace tilewright {

struct Alternative {
  std::string site;
  LayerArithmetic choice;
};

// Gives the graph one more input for each alternative, a bool scalar that turns it on. A layer rounds the inputs that
// `narrowed` might store in bfloat16 for it. `layouts` gets those of the new tensors.
Graph with_switches(Graph graph, std::span<const Alternative> alternatives, std::vector<Layout>& layouts);
std::string switch_name(std::size_t alternative);

}  // namespace tilewright
