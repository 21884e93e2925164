// ONNX Runtime ships a converter of its own, but that one copies every weight, and takes neither strings nor a graph
// that has a sequence anywhere.
#include "integrations/onnxruntime/submodel.h"

#include <onnx/onnx_pb.h>

#include <ranges>
#include <set>

namespace tilewright::provider {
namespace {

using Names = std::set<std::string>;

// Smaller weights are copied into the model, where ONNX's shape inference can read them.
constexpr std::size_t kLeastLentBytes = 1024;

// A value that is not a tensor gets no type. The importer works those out, and refuses them as inputs.
void write_value(const Ort::ConstValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const Ort::ConstTensorTypeAndShapeInfo type = tensor_type_of(value);
  if (type == nullptr) return;
  onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type.GetElementType());
  if (!type.HasShape()) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const auto& [extent, name] : std::views::zip(type.GetShape(), type.GetSymbolicDimensions())) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (extent >= 0) {
      dim.set_dim_value(extent);
    } else if (*name != '\0') {
      dim.set_dim_param(name);
    }
  }
}

// Returns the elements that are still to be stored, which strings are not.
std::optional<std::string_view> start_tensor(const Ort::ConstValue& tensor, onnx::TensorProto& proto) {
  const Ort::TensorTypeAndShapeInfo type = tensor.GetTensorTypeAndShapeInfo();
  proto.set_data_type(type.GetElementType());
  for (const std::int64_t extent : type.GetShape()) proto.add_dims(extent);
  if (type.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    return std::string_view(static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes());
  for (std::size_t i = 0; i < type.GetElementCount(); ++i) proto.add_string_data(tensor.GetStringTensorElement(i));
  return std::nullopt;
}

template <typename T>
T value_of(const Ort::ConstOpAttr& attribute) {
  T value{};
  require(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> values_of(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  require(attribute.GetValueArray(values));
  return values;
}

void write_attribute(const Ort::ConstOpAttr& attribute, onnx::AttributeProto& proto) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT:
      proto.set_i(value_of<std::int64_t>(attribute));
      return proto.set_type(onnx::AttributeProto::INT);
    case ORT_OP_ATTR_FLOAT:
      proto.set_f(value_of<float>(attribute));
      return proto.set_type(onnx::AttributeProto::FLOAT);
    case ORT_OP_ATTR_STRING:
      proto.set_s(value_of<std::string>(attribute));
      return proto.set_type(onnx::AttributeProto::STRING);
    case ORT_OP_ATTR_INTS:
      for (const std::int64_t value : values_of<std::int64_t>(attribute)) proto.add_ints(value);
      return proto.set_type(onnx::AttributeProto::INTS);
    case ORT_OP_ATTR_FLOATS:
      for (const float value : values_of<float>(attribute)) proto.add_floats(value);
      return proto.set_type(onnx::AttributeProto::FLOATS);
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& value : values_of<std::string>(attribute)) proto.add_strings(value);
      return proto.set_type(onnx::AttributeProto::STRINGS);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      require(attribute.GetTensorAttributeAsOrtValue(tensor));
      if (const auto bytes = start_tensor(tensor.GetConst(), *proto.mutable_t()))
        proto.mutable_t()->set_raw_data(*bytes);
      return proto.set_type(onnx::AttributeProto::TENSOR);
    }
    default:
      return;
  }
}

class GraphWriter {
 public:
  explicit GraphWriter(ModelSource& source) : source_(source) {}

  void write_initializer(const Ort::ConstValueInfo& value, onnx::GraphProto& graph) {
    Ort::ConstValue tensor{nullptr};
    require(value.GetInitializer(tensor));
    onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(value.GetName());
    const std::optional<std::string_view> bytes = start_tensor(tensor, proto);
    if (!bytes) return;
    if (bytes->size() < kLeastLentBytes) return proto.set_raw_data(*bytes);
    onnx::StringStringEntryProto& location = *proto.add_external_data();
    location.set_key("location");
    location.set_value(std::to_string(source_.lent_weights.size()));
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    source_.lent_weights[location.value()] = *bytes;
  }

  void write_node(const Ort::ConstNode& node, onnx::GraphProto& graph) {
    onnx::NodeProto& proto = *graph.add_node();
    proto.set_name(node.GetName());
    proto.set_domain(node.GetDomain());
    proto.set_op_type(node.GetOperatorType());
    for (const Ort::ConstValueInfo& value : node.GetInputs()) proto.add_input(value != nullptr ? value.GetName() : "");
    for (const Ort::ConstValueInfo& value : node.GetOutputs())
      proto.add_output(value != nullptr ? value.GetName() : "");
    for (const Ort::ConstValueInfo& value : values_made_by(node)) write_value(value, *graph.add_value_info());

    // In order of name, so that equal nodes have equal bytes and share a build.
    std::map<std::string, onnx::AttributeProto> attributes;
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      try {
        write_attribute(attribute, attributes[attribute.GetName()]);
      } catch (const Ort::Exception&) {  // NOLINT(bugprone-empty-catch): without a type, the importer refuses the node.
      }
    }
    for (const auto& [name, body] : node.GetSubgraphs()) {
      attributes[name].set_type(onnx::AttributeProto::GRAPH);
      write_body(body, *attributes[name].mutable_g());
    }
    for (auto& [name, attribute] : attributes) {
      attribute.set_name(name);
      *proto.add_attribute() = std::move(attribute);
    }
  }

 private:
  void write_body(const Ort::ConstGraph& body, onnx::GraphProto& graph) {
    for (const Ort::ConstValueInfo& value : body.GetInputs()) write_value(value, *graph.add_input());
    for (const Ort::ConstValueInfo& value : body.GetOutputs()) write_value(value, *graph.add_output());
    Values initializers = body.GetInitializers();
    std::ranges::sort(initializers, {}, &Ort::ConstValueInfo::GetName);
    for (const Ort::ConstValueInfo& value : initializers) write_initializer(value, graph);
    for (const Ort::ConstNode& node : body.GetNodes()) write_node(node, graph);
  }

  ModelSource& source_;
};

// The names by which options can refer to these inputs' open dimensions.
Names dimensions_of(const Values& inputs) {
  Names names;
  for (const Ort::ConstValueInfo& input : inputs) {
    const Ort::ConstTensorTypeAndShapeInfo type = tensor_type_of(input);
    if (type == nullptr) continue;
    for (const auto& [axis, extent, name] :
         std::views::zip(std::views::iota(0), type.GetShape(), type.GetSymbolicDimensions())) {
      if (extent < 0) names.insert(*name != '\0' ? name : concat(input.GetName(), "[", axis, "]"));
    }
  }
  return names;
}

// Calls `visit(entries, known, option)` for each option that is keyed by the names of inputs or of their dimensions.
void for_each_named(ModelOptions& options, const Values& inputs, const auto& visit) {
  const Names names(std::from_range, names_of(inputs));
  const Names dimensions = dimensions_of(inputs);
  visit(options.input_shapes, names, Term::kInputShapes);
  for (NamedShapes& shapes : options.opt_shapes) visit(shapes, names, Term::kOptShapes);
  visit(options.dims, dimensions, Term::kDims);
  visit(options.opt_dims, dimensions, Term::kOptDims);
}

ModelOptions concerning(const Values& inputs, ModelOptions options) {
  for_each_named(options, inputs, [](auto& entries, const Names& known, Term /*option*/) {
    std::erase_if(entries, [&](const auto& entry) { return !known.contains(entry.first); });
  });
  std::erase(options.opt_shapes, NamedShapes{});
  return options;
}

}  // namespace

Submodel submodel_of(const Ort::ConstGraph& graph, const Nodes& nodes, const Values& outputs,
                     const ModelOptions& options) {
  ModelSource source = ModelSource::from_bytes("", "ONNX Runtime's graph", "");
  GraphWriter writer(source);
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    // ONNX Runtime lists every domain that it knows, at versions that may be newer than the importer's.
    const auto uses_domain = [&](const Ort::ConstNode& node) { return node.GetDomain() == domain; };
    if (!domain.empty() && !std::ranges::any_of(nodes, uses_domain)) continue;
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }

  onnx::GraphProto& proto = *model.mutable_graph();
  Names defined;
  Values inputs;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (!defined.insert(value.GetName()).second) continue;
      if (value.IsConstantInitializer() || (options.freeze_initializers && value.IsOptionalGraphInput())) {
        writer.write_initializer(value, proto);
      } else {
        write_value(inputs.emplace_back(value), *proto.add_input());
      }
    }
    writer.write_node(node, proto);
    defined.insert_range(names_of(values_made_by(node)));
  }
  for (const Ort::ConstValueInfo& value : outputs) proto.add_output()->set_name(value.GetName());
  source.bytes = std::make_shared<const std::string>(model.SerializeAsString());
  return {std::move(source), concerning(inputs, options)};
}

std::optional<Problem> find_unknown_name(const Ort::ConstGraph& graph, const ModelOptions& options) {
  std::optional<Problem> problem;
  ModelOptions given = options;
  for_each_named(given, graph.GetInputs(), [&](const auto& entries, const Names& known, Term option) {
    for (const std::string& name : std::views::keys(entries)) {
      if (known.contains(name)) continue;
      problem = {option, concat("the model's inputs have nothing called '", name, "'"),
                 known.empty() ? "leave it out" : "name one of " + join(known, ", ")};
    }
  });
  return problem;
}

}  // namespace tilewright::provider
