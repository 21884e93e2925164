// ONNX Runtime rewrites a graph before a provider sees it. A tuning log knows the model as its file has it, and an
// error budget holds only for that file's weights. So where the provider can take a whole model, it compiles the file,
// and gets the very library that any other build would.
#pragma once

#include <optional>
#include <string>

#include "integrations/onnxruntime/ort.h"
#include "tilewright/options.h"

namespace tilewright::provider {

struct OriginalFile {
  std::string path;
  ModelOptions options;  // Those given, and the dimensions that the session has fixed.
};

// Nothing unless the graph came from a file, still computes what that does, and is supported in full.
std::optional<OriginalFile> original_file_of(const Ort::ConstGraph& graph, const ModelOptions& options);

}  // namespace tilewright::provider
