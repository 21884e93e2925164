// Between a model's inputs and outputs and the tensors that a library exchanges (see tensors/container_ports.h).
#pragma once

#include "frontend/onnx/node.h"
#include "frontend/tensors/container_ports.h"

namespace tilewright::frontend {

// The input that these parts stand for. Each run checks that they fit together.
Value value_from_parts(const Node& node, const ContainerPort& port, const Tensors& parts);

// The one or two parts of an output, which this also describes in `port`. An empty optional has only its declared type.
Tensors parts_of_output(const Node& node, const Value& value, const DeclaredType& declared, ContainerPort& port);

}  // namespace tilewright::frontend
