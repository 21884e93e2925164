// Reads ONNX models. Whatever is wrong with a file or with the options is an InputError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/tensors/shapes.h"
#include "graph/graph.h"

namespace tilewright {

struct ModelNode;

struct ImportOptions {
  NamedShapes input_shapes;  // --input-shapes
  SizeValues dims;           // --dim
  // --freeze-initializers. From IR version 4, an initializer that is also an input is a default that the caller may
  // override, so it can be neither folded nor packed. This makes it a constant.
  bool freeze_initializers = false;
  std::string sample_inputs;  // Tensor files, which are read only for the ranks that the model does not declare.
  std::vector<ModelNode>* recorded_nodes = nullptr;  // For `import_with_nodes`.
};

// Each extent of an input is a constant or a bare size symbol: the model's name for the dimension, or "INPUT[AXIS]"
// if it has none. Inputs with a default come last. External weights stay mapped while the graph uses them.
Graph import_model(const std::string& path, const ImportOptions& options = {});

// The model's file, then the files of its external weights.
std::vector<std::string> model_files(const std::string& path);

// Of the bytes of those files.
std::uint64_t model_hash(const std::string& path);

struct UnsupportedOperator {
  std::string domain;  // "ai.onnx" for the default one.
  std::string op_type;
  std::vector<std::string> nodes;  // Their names, or for a node without one the name of its first output.
};

struct DeclaredValue {
  std::string name;
  std::string type;  // As "float32[batch,3,?,?]".
};

// What a model says about itself. It can be had even where `import_model` refuses.
struct ModelSummary {
  std::int64_t ir_version = 0;
  std::int64_t opset = 0;  // Of the default domain.
  std::string producer;
  std::int64_t node_count = 0;
  std::vector<DeclaredValue> inputs;
  std::vector<DeclaredValue> outputs;
  std::vector<UnsupportedOperator> unsupported;
};

ModelSummary summarise_model(const std::string& path);

// The supported operators, as the Markdown of docs/operators.md.
std::string operator_reference();

}  // namespace tilewright
