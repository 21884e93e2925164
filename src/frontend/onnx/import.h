// Reads ONNX models. Whatever is wrong with a file or with the options is an InputError.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/tensors/shapes.h"
#include "graph/graph.h"
#include "tilewright/nodes.h"

namespace tilewright {

struct ModelNode;

// A model's file, or its bytes.
struct ModelSource {
  ModelSource() = default;
  template <std::convertible_to<std::string> Path>
  ModelSource(const Path& path) : path(path) {}  // NOLINT(google-explicit-constructor): the usual source.
  static ModelSource from_bytes(std::string bytes, std::string name, std::string weights_folder);

  std::string path;  // With `bytes`, only the model's name in messages.
  std::shared_ptr<const std::string> bytes;
  // Where external weights are. If it is empty they are beside the file, and bytes that have any are refused.
  std::string weights_folder;
  // External weights that are in the caller's memory instead, by their location. They have to outlive every graph.
  std::map<std::string, std::string_view> lent_weights;
};

struct ImportOptions {
  NamedShapes input_shapes;
  SizeValues dims;
  // From IR version 4, an initializer that is also an input is a default that the caller may
  // override, so it can be neither folded nor packed. This makes it a constant.
  bool freeze_initializers = false;
  std::string sample_inputs;  // Tensor files, which are read only for the ranks that the model does not declare.
  std::vector<ModelNode>* recorded_nodes = nullptr;  // For `import_with_nodes`.
};

// Each extent of an input is a constant or a bare size symbol: the model's name for the dimension, or "INPUT[AXIS]"
// if it has none (see also graph/ports.h). Inputs with a default come last, and then the second parts of sequences and
// maps (see tensors/container_ports.h). External weights stay mapped while the graph uses them.
Graph import_model(const ModelSource& source, const ImportOptions& options = {});

// The model's file, unless it is given as bytes, then the files of its external weights.
std::vector<std::string> model_files(const ModelSource& source);

// Of the model and its external weights. Bytes have the hash of the file that holds them.
std::uint64_t model_hash(const ModelSource& source);

// One entry for each node of the main graph, in the file's order, found by lowering it. A node that reads from an
// unsupported one is lowered for the type that the model declares or ONNX infers. Throws only for a damaged model or
// wrong options.
std::vector<NodeSupport> node_support(const ModelSource& source, const ImportOptions& options = {});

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

ModelSummary summarise_model(const ModelSource& source);

// The supported operators, as the Markdown of docs/operators.md.
std::string operator_reference();

}  // namespace tilewright
