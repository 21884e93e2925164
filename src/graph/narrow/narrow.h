// Gives layers their arithmetics. A layer is one use of a task, and is known by the site of its output.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tilewright {

// Of the activations that a layer's weights multiply, on sample inputs. They improve 8-bit layers, whose results stay
// sound on any other input, since no range comes from here.
struct ChannelStatistics {
  std::vector<float> means;
  std::vector<float> peaks;  // The largest magnitudes.

  bool operator==(const ChannelStatistics&) const = default;
};

struct LayerArithmetic {
  std::string arithmetic;  // A name in graph/arithmetic.h.
  ChannelStatistics channels;

  bool operator==(const LayerArithmetic&) const = default;
};

using LayerArithmetics = std::map<std::string, LayerArithmetic>;  // By site. The other layers stay in float32.

// `graph` is optimised. Tensors that only layers of few bits read are then stored in bfloat16.
Graph narrowed(Graph graph, const LayerArithmetics& layers);

}  // namespace tilewright
