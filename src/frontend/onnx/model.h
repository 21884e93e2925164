// An ONNX model as plain structs, so that only the files named onnx_* need ONNX's and protobuf's slow headers.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/array.h"
#include "tilewright/error.h"

namespace tilewright {
struct ModelSource;
}  // namespace tilewright

namespace tilewright::frontend {

using Names = std::vector<std::string>;
using Opsets = std::map<std::string, int>;  // By domain. The default domain is always spelled "".

struct DeclaredExtent {
  std::optional<std::int64_t> value;
  std::string name;  // May be empty too.
};

// Exporters leave stale shapes behind, so only those of the model's inputs are binding.
struct DeclaredType {
  enum class Wrapper : std::uint8_t { kSequence, kOptional, kMap };

  std::vector<Wrapper> wrappers;  // Around the tensor, outermost first.
  std::optional<DType> element;
  std::optional<std::vector<DeclaredExtent>> shape;
  std::optional<DType> key;  // Of a map.
};

struct ValueDef {
  std::string name;
  DeclaredType type;
};

struct GraphDef;

// Inside a function: the value of one of the caller's attributes.
struct AttributeReference {
  std::string name;
};

using Attribute = std::variant<std::int64_t, float, std::string, Dims, std::vector<float>, Names, Array,
                               std::shared_ptr<const GraphDef>, DeclaredType, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;  // If the model gives none, that of the first output.
  std::string domain;
  std::string op_type;
  std::string overload;
  Names inputs;  // An empty name is an input or output that was left out.
  Names outputs;
  Attributes attributes;
  std::size_t position = 0;  // Among its graph's nodes, before they were sorted.
};

struct GraphDef {
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
  std::map<std::string, Array> initializers;
  std::vector<NodeDef> nodes;  // Each after those it depends on.
  Names captures;              // What it reads from the graphs around it.
  std::string encoded;         // Its protobuf, if it is an attribute from which ONNX builds a function body.
};

struct FunctionDef {
  GraphDef body;
  Attributes defaults;
  Opsets opsets;
};

struct ModelDef {
  std::int64_t ir_version = 0;
  Opsets opsets;
  GraphDef graph;
  std::map<std::string, FunctionDef> functions;  // By `function_key`.
  std::string producer;
  std::map<std::string, std::string> metadata;
  Names weight_files;
};

ModelDef read_model(const ModelSource& source);

// What a lenient reading has left out of the main graph, and why.
struct Unread {
  std::map<std::size_t, Problem> attributes;    // By their node's position.
  std::map<std::string, Message> initializers;  // Those of unsupported types.
};

// Goes on past what concerns only some nodes, and accepts opsets that are too new.
ModelDef read_model_leniently(const ModelSource& source, Unread& unread);

// The types of the main graph's values, as far as the model declares them or ONNX's shape inference finds them.
std::map<std::string, DeclaredType> infer_types(const ModelSource& source);

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload);

// Null unless the model defines the node's operator as a function.
const FunctionDef* local_function(const ModelDef& model, const NodeDef& node);

// The type with this number in TensorProto.DataType, unless it is unknown or complex.
std::optional<DType> element_type(std::int64_t number);

// Sorts the nodes, moving as few as it can, and finds the captures. Refuses a cycle.
void sort_nodes(GraphDef& graph);

std::vector<const GraphDef*> subgraphs_of(const NodeDef& node);

// Its inputs, and what its subgraphs capture.
Names names_read_by(const NodeDef& node);

inline std::string domain_name(const NodeDef& node) { return node.domain.empty() ? "ai.onnx" : node.domain; }

// As "node 'stem/conv' (Conv)".
std::string describe_node(const std::string& name, const std::string& op_type);

// As "float32[batch,3,?,?]".
std::string describe(const DeclaredType& type);

}  // namespace tilewright::frontend
