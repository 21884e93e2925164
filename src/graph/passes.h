// From the importer's graph to a graph of tasks.
#pragma once

#include "graph/graph.h"

namespace tilewright {

struct PassOptions {
  // Without it each stage becomes a task of its own, and every tensor that the model names is kept.
  bool simplify_and_fuse = true;
};

// Replaces every Compute step with RunTask steps. Tensors keep their ids, names and meaning; unused ones lose their
// step and their data.
Graph optimise(Graph graph, const PassOptions& options = {});

}  // namespace tilewright
