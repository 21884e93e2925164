// Lowering to the runtime's routines, which runtime/routines/routines.h describes.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// Adds a Call step. An extent of an output that only the routine can tell is a fresh size.
Tensors call_at_run_time(const Node& node, std::string routine, const Tensors& inputs, Dims options,
                         const std::vector<TensorType>& outputs);
// The same, but inputs that are known give constants at once.
Tensors called(const Node& node, std::string routine, const Tensors& inputs, Dims options,
               const std::vector<TensorType>& outputs);

// Tensors of a routine's arguments.
Tensor scalar_tensor(const Node& node, DType type, const Expr& value);
Tensor shape_tensor(const Node& node, const Shape& shape);
Array list_array(const Dims& values);
Array list_array(const std::vector<float>& values);
Array list_array(const Names& values);

}  // namespace tilewright::frontend
