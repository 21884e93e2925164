// ModelProto to ModelDef.
#include <onnx/onnx_pb.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <climits>

#include "frontend/onnx/declarations.h"
#include "frontend/onnx/foreign_files.h"
#include "frontend/onnx/import.h"
#include "frontend/onnx/inputs.h"
#include "frontend/onnx/onnx_proto.h"
#include "frontend/onnx/schemas.h"
#include "frontend/tensors/file_contents.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& import : imports) {
    opsets[canonical_domain(import.domain())] = static_cast<int>(std::min<std::int64_t>(import.version(), INT_MAX));
  }
  return opsets;
}

void check_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  for (const onnx::OperatorSetIdProto& import : imports)
    check_opset(canonical_domain(import.domain()), import.version());
}

DeclaredExtent read_extent(const onnx::TensorShapeProto::Dimension& dimension) {
  if (dimension.has_dim_value() && dimension.dim_value() >= 0) return {.value = dimension.dim_value()};
  // Converters write these for "any size", without meaning that two such sizes are equal.
  const std::string& name = dimension.dim_param();
  if (name == "?" || name == "None" || name == "-1") return {};
  return {.name = name};
}

DeclaredType read_type(const onnx::TypeProto& proto) {
  const auto wrapped = [](DeclaredType::Wrapper wrapper, const onnx::TypeProto& inner) {
    DeclaredType type = read_type(inner);
    type.wrappers.insert(type.wrappers.begin(), wrapper);
    return type;
  };
  if (proto.has_sequence_type()) return wrapped(DeclaredType::Wrapper::kSequence, proto.sequence_type().elem_type());
  if (proto.has_optional_type()) return wrapped(DeclaredType::Wrapper::kOptional, proto.optional_type().elem_type());
  if (proto.has_map_type()) {
    DeclaredType type = wrapped(DeclaredType::Wrapper::kMap, proto.map_type().value_type());
    type.key = element_type(proto.map_type().key_type());
    return type;
  }
  DeclaredType type{.element = element_type(proto.tensor_type().elem_type())};
  if (proto.tensor_type().has_shape()) {
    type.shape.emplace();
    for (const auto& dimension : proto.tensor_type().shape().dim()) type.shape->push_back(read_extent(dimension));
  }
  return type;
}

NodeDef take_node(onnx::NodeProto& proto, WeightFiles& weights) {
  NodeDef node{.name = proto.name(),
               .domain = canonical_domain(proto.domain()),
               .op_type = proto.op_type(),
               .overload = proto.overload(),
               .inputs = {proto.input().begin(), proto.input().end()},
               .outputs = {proto.output().begin(), proto.output().end()}};
  for (const std::string& output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  try {
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      const bool is_template = attribute.has_g() && has_function_body(node.domain, node.op_type);
      std::string encoded = is_template ? attribute.g().SerializeAsString() : "";
      Attribute value = take_attribute(attribute, weights);
      if (auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&value); graph != nullptr && is_template) {
        GraphDef kept = **graph;
        kept.encoded = std::move(encoded);
        *graph = std::make_shared<const GraphDef>(std::move(kept));
      }
      node.attributes.emplace(attribute.name(), std::move(value));
    }
  } catch (const InputError& error) {
    throw located(error, describe_node(node.name, node.op_type));
  }
  return node;
}

// With `unread`, it is lenient: see read_model_leniently.
GraphDef take_graph(onnx::GraphProto& proto, WeightFiles& weights, Unread* unread = nullptr) {
  GraphDef graph;
  for (const onnx::ValueInfoProto& input : proto.input())
    graph.inputs.push_back({input.name(), read_type(input.type())});
  for (const onnx::ValueInfoProto& output : proto.output())
    graph.outputs.push_back({output.name(), read_type(output.type())});
  for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
    try {
      graph.initializers.insert_or_assign(tensor.name(), take_array(tensor, weights));
    } catch (const InputError& error) {
      if (unread == nullptr || element_type(tensor.data_type())) throw;
      unread->initializers.emplace(tensor.name(), error.message());
    }
  }
  for (onnx::SparseTensorProto& tensor : *proto.mutable_sparse_initializer()) {
    graph.initializers[tensor.values().name()] = take_array(tensor, weights);
  }
  for (onnx::NodeProto& node : *proto.mutable_node()) {
    try {
      graph.nodes.push_back(take_node(node, weights));
    } catch (const InputError& error) {
      if (unread == nullptr) throw;
      unread->attributes.emplace(graph.nodes.size(), error.problem());
      node.clear_attribute();
      graph.nodes.push_back(take_node(node, weights));
    }
  }
  sort_nodes(graph);
  return graph;
}

ModelDef take_model(onnx::ModelProto& proto, const ModelSource& source, Unread* unread) {
  if (unread == nullptr) {
    check_opsets(proto.opset_import());
    for (const onnx::FunctionProto& function : proto.functions()) check_opsets(function.opset_import());
  }
  WeightFiles weights(source.bytes ? "" : source.path, source.weights_folder);
  for (const auto& [location, bytes] : source.lent_weights) weights.lend(location, bytes);
  ModelDef model{.ir_version = proto.ir_version(), .opsets = read_opsets(proto.opset_import())};
  model.graph = take_graph(*proto.mutable_graph(), weights, unread);
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    model.functions[function_key(canonical_domain(function.domain()), function.name(), function.overload())] =
        take_function(function, weights);
  }
  model.producer = concat(proto.producer_name(), proto.producer_version().empty() ? "" : " ", proto.producer_version());
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  model.metadata[kDeclarationsKey] = declarations_text(proto);
  model.weight_files = weights.paths();
  return model;
}

onnx::ModelProto parse(const ModelSource& source) {
  if (!source.bytes) refuse_folder(source.path);
  const MappedFile file = source.bytes ? MappedFile() : map_file(source.path);
  const std::string_view bytes = source.bytes ? *source.bytes : file.text();
  onnx::ModelProto proto;
  // A file that was cut between two fields parses, but lacks the opsets, which follow the graph.
  if (!std::in_range<int>(bytes.size()) || !proto.ParseFromString(bytes) || !proto.has_graph() ||
      proto.opset_import().empty()) {
    throw InputError(why_not_a_model(source.path, bytes));
  }
  return proto;
}

ModelDef read(const ModelSource& source, Unread* unread) {
  onnx::ModelProto proto = parse(source);
  try {
    return take_model(proto, source, unread);
  } catch (const InputError& error) {
    throw located(error, source.path);
  }
}

}  // namespace

Attribute take_attribute(onnx::AttributeProto& attribute, WeightFiles& weights) {
  if (!attribute.ref_attr_name().empty()) return AttributeReference{attribute.ref_attr_name()};
  switch (attribute.type()) {
    case onnx::AttributeProto::INT:
      return attribute.i();
    case onnx::AttributeProto::FLOAT:
      return attribute.f();
    case onnx::AttributeProto::STRING:
      return attribute.s();
    case onnx::AttributeProto::INTS:
      return Dims(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::STRINGS:
      return Names(attribute.strings().begin(), attribute.strings().end());
    case onnx::AttributeProto::TENSOR:
      return take_array(*attribute.mutable_t(), weights);
    case onnx::AttributeProto::SPARSE_TENSOR:
      return take_array(*attribute.mutable_sparse_tensor(), weights);
    case onnx::AttributeProto::GRAPH:
      return std::make_shared<const GraphDef>(take_graph(*attribute.mutable_g(), weights));
    case onnx::AttributeProto::TYPE_PROTO:
      return read_type(attribute.tp());
    default:
      throw InputError({.cause = concat("the attribute '", attribute.name(), "' has the unsupported type ",
                                        onnx::AttributeProto::AttributeType_Name(attribute.type()))});
  }
}

FunctionDef take_function(onnx::FunctionProto& function, WeightFiles& weights) {
  FunctionDef taken{.opsets = read_opsets(function.opset_import())};
  for (const std::string& input : function.input()) taken.body.inputs.push_back({.name = input});
  for (const std::string& output : function.output()) taken.body.outputs.push_back({.name = output});
  for (onnx::NodeProto& node : *function.mutable_node()) taken.body.nodes.push_back(take_node(node, weights));
  for (onnx::AttributeProto& attribute : *function.mutable_attribute_proto()) {
    taken.defaults.emplace(attribute.name(), take_attribute(attribute, weights));
  }
  sort_nodes(taken.body);
  return taken;
}

ModelDef read_model(const ModelSource& source) { return read(source, nullptr); }

ModelDef read_model_leniently(const ModelSource& source, Unread& unread) { return read(source, &unread); }

std::map<std::string, DeclaredType> infer_types(const ModelSource& source) {
  onnx::ModelProto proto = parse(source);
  try {
    onnx::shape_inference::InferShapes(proto);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the types found until then still hold.
  }
  std::map<std::string, DeclaredType> types;
  for (const auto* values : {&proto.graph().value_info(), &proto.graph().output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (DeclaredType& type = types[value.name()]; !type.shape) type = read_type(value.type());
    }
  }
  return types;
}

}  // namespace tilewright::frontend

namespace tilewright {

std::vector<OpenDimension> open_dimensions(const ModelSource& source) {
  const onnx::ModelProto model = frontend::parse(source);
  std::vector<OpenDimension> open;
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    if (std::ranges::contains(model.graph().initializer(), input.name(), &onnx::TensorProto::name)) continue;
    for (std::size_t axis = 0; const auto& dimension : input.type().tensor_type().shape().dim()) {
      if (const frontend::DeclaredExtent extent = frontend::read_extent(dimension); !extent.value)
        open.push_back({frontend::extent_name({input.name()}, extent, axis), dimension.denotation()});
      ++axis;
    }
  }
  return open;
}

}  // namespace tilewright
