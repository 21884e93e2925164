// Some nodes of ONNX Runtime's graph, as an ONNX model that the compiler can read.
#pragma once

#include <optional>

#include "frontend/onnx/import.h"
#include "integrations/onnxruntime/ort.h"
#include "tilewright/options.h"

namespace tilewright::provider {

struct Submodel {
  ModelSource source;    // Its nodes are in the order given. It borrows the graph's weights.
  ModelOptions options;  // Of those given, the ones that concern its inputs.
};

// Its inputs are whatever the nodes read and is neither constant nor made by one of them.
Submodel submodel_of(const Ort::ConstGraph& graph, const Nodes& nodes, const Values& outputs,
                     const ModelOptions& options);

// Whether the options name an input or a dimension that the graph lacks.
std::optional<Problem> find_unknown_name(const Ort::ConstGraph& graph, const ModelOptions& options);

}  // namespace tilewright::provider
