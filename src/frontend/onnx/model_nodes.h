// A model's nodes beside the graph that they became, for decisions that have to be explained in terms of nodes.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/import.h"
#include "frontend/onnx/model.h"

namespace tilewright {

// A node of the main graph or of one of the model's functions. An If, a Loop or a Scan is one node.
struct ModelNode {
  Origin origin;
  std::string domain;
  frontend::Attributes attributes;
  TensorIds inputs;  // Negative for what is left out or is no tensor.
  TensorIds outputs;
  // The tensors that its lowering added.
  TensorId first_tensor = 0;
  TensorId end_tensor = 0;
};

struct ImportedModel {
  Graph graph;
  std::vector<ModelNode> nodes;  // In the order of their steps.
};

ImportedModel import_with_nodes(const ModelSource& source, ImportOptions options = {});

}  // namespace tilewright
