// Divides a graph between the provider and ONNX Runtime's other providers.
#pragma once

#include "integrations/onnxruntime/ort.h"
#include "tilewright/options.h"

namespace tilewright::provider {

// Sets of nodes that each import as a model, and that no path leaves and enters again. They hold every node that they
// can, and `on_note` hears why each of the others is left out. Nodes that a provider has taken already are passed over.
std::vector<Nodes> partition(const Ort::ConstGraph& graph, const ModelOptions& options, const Notes& on_note);

}  // namespace tilewright::provider
