// ONNX Runtime's precompiled models, in which an EPContext node stands for each partition. Ours holds a built library,
// or names one beside the model.
#pragma once

#include <string>

#include "integrations/onnxruntime/options.h"
#include "support/open_file.h"

namespace tilewright::provider {

// Whether it is an EPContext node of this provider's.
bool is_precompiled(const Ort::ConstNode& node);

// The EPContext node for `fused`, a node of `graph` that runs `library`.
Ort::Node save_precompiled(const File& library, const Ort::ConstNode& fused, const Ort::ConstGraph& graph,
                           const PrecompiledOptions& options);

struct PrecompiledLibrary {
  File file;
  std::string path;
};

// `graph` is one such node. `model_path` is for a model that was loaded from bytes. Throws InputError if the library is
// missing, damaged or another one.
PrecompiledLibrary open_precompiled(const Ort::ConstGraph& graph, const std::string& model_path);

}  // namespace tilewright::provider
