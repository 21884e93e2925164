#include <onnx/defs/schema.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>
#include <tuple>

#include "frontend/onnx/onnx_proto.h"
#include "frontend/onnx/schemas.h"
#include "frontend/onnx/signatures.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

using Schema = onnx::OpSchema;
using Registry = onnx::OpSchemaRegistry;

[[noreturn]] void refuse(std::string cause) { throw InputError({.cause = std::move(cause)}); }

onnx::TypeProto to_proto(const TensorType& type) {
  onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int>(type.element));
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Expr& extent : type.shape) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (const auto constant = extent.as_integer()) dimension.set_dim_value(*constant);
  }
  return proto;
}

bool accepts(const Schema::FormalParameter& formal, DType element) {
  std::string name = "tensor(" + onnx::TensorProto::DataType_Name(static_cast<int>(element)) + ")";
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return std::ranges::any_of(formal.GetTypes(), [&](const std::string* type) { return *type == name; });
}

Signature::Input input_of(const Schema::FormalParameter& formal) {
  Signature::Input input{formal.GetName(), formal.GetIsHomogeneous() ? formal.GetTypeStr() : ""};
  for (std::int64_t number = 0; number < std::ssize(kTypeFacts); ++number) {
    if (const auto type = element_type(number); type && accepts(formal, *type)) input.types.insert(*type);
  }
  return input;
}

std::optional<Signature> linked_signature(const NodeDef& node, int opset) {
  const Schema* schema = Registry::Schema(node.op_type, opset, node.domain);
  // Some files use an operator before the opset that introduced it, such as LayerNormalization at 13.
  if (schema == nullptr) schema = Registry::Schema(node.op_type, node.domain);
  if (schema == nullptr) return std::nullopt;
  return Signature{{std::from_range, schema->inputs() | std::views::transform(input_of)},
                   {schema->min_input(), schema->max_input()},
                   {schema->min_output(), schema->max_output()}};
}

// Null if ONNX does not define the operator. Every node asks, so the answers are kept.
const Signature* signature_of(const NodeDef& node, int opset) {
  thread_local std::map<std::tuple<std::string, std::string, int>, std::optional<Signature>> known;
  const auto [entry, is_new] = known.try_emplace({node.domain, node.op_type, opset});
  std::optional<Signature>& signature = entry->second;
  if (is_new) signature = linked_signature(node, opset);
  if (is_new && node.domain.empty()) signature = revised_signature(node.op_type, opset, std::move(signature));
  return signature ? &*signature : nullptr;
}

std::string listed(const std::set<DType>& types) {
  return types.empty() ? "no tensor" : join(types | std::views::transform(name_of), ", ");
}

void check_count(std::string_view what, const Names& names, const Signature::Count& allowed) {
  const auto count = std::ssize(names);
  if (count < allowed.least) refuse(concat("it has ", count, " ", what, ", but needs at least ", allowed.least));
  if (count > allowed.most) refuse(concat("it has ", count, " ", what, ", but takes at most ", allowed.most));
}

onnx::AttributeProto to_proto(const std::string& name, const Attribute& attribute) {
  onnx::AttributeProto proto;
  proto.set_name(name);
  if (const auto* integer = std::get_if<std::int64_t>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Dims>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Assign(integers->begin(), integers->end());
  } else if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) {
    proto.set_type(onnx::AttributeProto::GRAPH);
    check(proto.mutable_g()->ParseFromString((*graph)->encoded), "a graph that was parsed once parses again");
  }
  return proto;
}

onnx::NodeProto to_proto(const NodeDef& node, const Schema& schema) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op_type);
  proto.set_domain(node.domain);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, attribute] : node.attributes) {
    const auto formal = schema.attributes().find(name);
    if (formal == schema.attributes().end()) refuse(concat("the attribute '", name, "' is not supported"));
    *proto.add_attribute() = to_proto(name, attribute);
    if (proto.attribute().rbegin()->type() != formal->second.type) {
      refuse(concat("the attribute '", name, "' has the wrong type"));
    }
  }
  return proto;
}

onnx::FunctionProto build_body(const Schema& schema, const onnx::NodeProto& node, int opset, const InputTypes& types) {
  if (const onnx::FunctionProto* fixed = schema.GetFunction(opset)) return *fixed;
  std::vector<onnx::TypeProto> protos;
  for (const std::optional<TensorType>& type : types) protos.push_back(type ? to_proto(*type) : onnx::TypeProto{});
  onnx::FunctionProto body;
  bool is_built = false;
  try {
    is_built = schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, protos), body, opset);
  } catch (const std::exception& error) {
    refuse(error.what());
  }
  if (!is_built) refuse("ONNX does not define it for these inputs and attributes");
  return body;
}

}  // namespace

std::optional<int> newest_opset(const std::string& domain) {
  // Those of ONNX 1.24. A later opset may change what an operator means, whichever release is linked.
  static const Opsets kReviewed{
      {"", 29}, {"ai.onnx.ml", 5}, {"ai.onnx.preview", 1}, {"ai.onnx.preview.training", 1}, {"ai.onnx.training", 1}};
  const auto found = kReviewed.find(domain);
  return found == kReviewed.end() ? std::nullopt : std::optional(found->second);
}

void check_opset(const std::string& domain, std::int64_t version) {
  const std::optional<int> newest = newest_opset(domain);
  if (!newest || version <= *newest) return;
  throw InputError({.cause = concat("the model uses opset ", version, domain.empty() ? "" : " of ", domain,
                                    ", and the newest supported is ", *newest),
                    .fix = concat("export it at opset ", *newest, " or earlier")});
}

void check_signature(const NodeDef& node, int opset, const InputTypes& types) {
  const Signature* signature = signature_of(node, opset);
  if (signature == nullptr) return;
  check_count("inputs", node.inputs, signature->input_count);
  check_count("outputs", node.outputs, signature->output_count);

  std::map<std::string, DType> bound;  // By type parameter.
  for (std::size_t position = 0; position < types.size(); ++position) {
    const std::optional<DType> type =
        types[position].transform([](const TensorType& tensor) { return tensor.element; });
    if (!type) continue;
    const Signature::Input& formal = signature->inputs[std::min(position, signature->inputs.size() - 1)];
    const auto described = [&] { return concat("input ", position, " (", formal.name, ") is ", name_of(*type)); };
    if (!formal.types.contains(*type)) {
      refuse(concat(described(), ", but at opset ", opset, " it takes ", listed(formal.types)));
    }
    if (formal.type_parameter.empty()) continue;
    if (const DType earlier = bound.emplace(formal.type_parameter, *type).first->second; earlier != *type) {
      refuse(concat(described(), ", but must have the type of an earlier input, ", name_of(earlier)));
    }
  }
}

bool has_function_body(const std::string& domain, const std::string& op_type) {
  const Schema* schema = Registry::Schema(op_type, domain);
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

FunctionDef function_body(const NodeDef& node, int opset, const InputTypes& types) {
  const Schema* schema = Registry::Schema(node.op_type, opset, node.domain);
  if (schema == nullptr) refuse(concat("the operator does not exist at opset ", opset));
  onnx::FunctionProto body = build_body(*schema, to_proto(node, *schema), opset, types);
  for (const auto& [name, formal] : schema->attributes()) {
    if (formal.default_value.has_type()) *body.add_attribute_proto() = formal.default_value;
  }
  WeightFiles none;
  return take_function(body, none);
}

std::vector<StandardOperator> standard_operators() {
  std::set<std::pair<std::string, std::string>> sorted;
  for (const Schema& schema : Registry::get_all_schemas()) sorted.emplace(schema.domain(), schema.Name());
  std::vector<StandardOperator> operators;
  operators.reserve(sorted.size());
  for (const auto& [domain, op_type] : sorted) operators.push_back({domain, op_type});
  return operators;
}

}  // namespace tilewright::frontend
