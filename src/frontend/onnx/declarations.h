// What a model declares that does not change what it computes, but that ONNX Runtime's callers ask for.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/import.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace tilewright {

// In a library's metadata: JSON of the model's producer, names, descriptions and version, and of the names that it
// gives to the dimensions of its outputs.
inline constexpr const char* kDeclarationsKey = "tilewright.model";
std::string declarations_text(const onnx::ModelProto& model);

struct OpenDimension {
  std::string name;        // As ImportOptions::dims takes it.
  std::string denotation;  // Such as "DATA_BATCH", or empty.
};

// Those of the inputs that have no default.
std::vector<OpenDimension> open_dimensions(const ModelSource& source);

}  // namespace tilewright
