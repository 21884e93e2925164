// The CPU's stages that convert tensors to and from the accelerator's layout and element type.
#pragma once

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// The type of the tensors that a region reads and writes.
inline DType element_type(const Lowering& lowering) { return lowering.is_quantised() ? DType::kInt8 : DType::kFloat32; }

// The buffer of an upload. For a tensor of varying size it has a first axis of chunks, and zeros fill the last chunk.
Stage upload_stage(const Lowering& lowering, const Upload& upload);

// The elements of a tensor that is resident or a wide result. `tensor_at` gives the graph's tensor for the buffer at an
// address, of the shape [chunks, elements].
Expr download_body(const Lowering& lowering, TensorId id, const std::function<TensorId(std::uint64_t)>& tensor_at);

}  // namespace tilewright::accelerator
