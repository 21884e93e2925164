// Lowering to the runtime's routines, which runtime/routines/routines.h describes.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// Adds a Call step. An output's data-dependent extent must be a fresh size, which the step binds.
Tensors call_at_run_time(const Node& node, std::string routine, const Tensors& inputs, Dims options,
                         const std::vector<TensorType>& outputs);
// The same, but constant-folds the call if its inputs are known.
Tensors called(const Node& node, std::string routine, const Tensors& inputs, Dims options,
               const std::vector<TensorType>& outputs);

// Tensors of a routine's arguments.
Tensor scalar_tensor(const Node& node, DType type, const Expr& value);
Tensor shape_tensor(const Node& node, const Shape& shape);
Array list_array(const Dims& values);
Array list_array(const std::vector<float>& values);
Array list_array(const Names& values);

}  // namespace tilewright::frontend
