// What a session asks of the provider. docs/onnxruntime.md lists the keys.
#pragma once

#include <string>

#include "integrations/onnxruntime/ort.h"
#include "tilewright/compiler.h"

namespace tilewright::provider {

// ONNX Runtime's own "ep.context_" settings, for a precompiled model that it saves or loads.
struct PrecompiledOptions {
  std::string model_path;  // May be empty.
  bool embeds = false;
  std::string node_prefix;
};

struct Options {
  CompilerOptions compiler;
  CacheOptions cache;
  TuneOptions tuning;  // Without a limit, nothing is tuned.
  PrecompiledOptions precompiled;
  bool saves = false;  // A precompiled model.
};

// Throws InputError for an unknown key or a bad value.
Options read_options(const OrtSessionOptions& session);

}  // namespace tilewright::provider
