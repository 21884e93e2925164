// Counts a model's nodes and finds the operators that have no lowering, without lowering anything.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "frontend/onnx/model.h"

namespace tilewright::frontend {

// Of a graph, its subgraphs and the functions that they call. A function's body counts once.
struct Census {
  Census(const ModelDef& model, const GraphDef& root);

  std::int64_t node_count = 0;
  std::map<std::pair<std::string, std::string>, Names> unsupported;  // The nodes' names, by domain and operator.
};

// Throws InputError if inlining the model's functions would give too many nodes.
void check_node_count(const ModelDef& model, const std::string& path);

}  // namespace tilewright::frontend
