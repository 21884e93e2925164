#include "integrations/onnxruntime/original_file.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>

#include "compiler/model.h"
#include "support/files.h"

namespace tilewright::provider {
namespace {

using Names = std::set<std::string>;

Names names_in(const auto& protos) {
  return {std::from_range, protos | std::views::transform([](const auto& proto) { return proto.name(); })};
}

// A program can put nodes before or after those of the file. And the library wants every input that the file requires,
// while ONNX Runtime passes only those that its own nodes still read.
bool has_same_ports(const Ort::ConstGraph& graph, const onnx::GraphProto& file) {
  Names required = names_in(file.input());
  for (const std::string& name : names_in(file.initializer())) required.erase(name);
  Names read;
  for (const Ort::ConstValueInfo& input : graph.GetInputs()) {
    if (has_packed_elements(input) || is_container(input)) return false;
    if (input.IsRequiredGraphInput() && (input.GetConsumers().empty() || !read.insert(input.GetName()).second))
      return false;
  }
  const Values outputs = graph.GetOutputs();
  return read == required && Names(std::from_range, names_of(outputs)) == names_in(file.output()) &&
         std::ranges::none_of(outputs, has_packed_elements) && std::ranges::none_of(outputs, is_container);
}

// A program can give its own tensors in place of external ones. That is ruled out only for those that ONNX Runtime
// still reads from their files.
bool has_same_weights(const Ort::ConstGraph& graph, const onnx::GraphProto& file) {
  Names in_files;
  for (const Ort::ConstValueInfo& value : graph.GetInitializers()) {
    Ort::ExternalInitializerInfo place{nullptr};
    require(value.GetExternalInitializerInfo(place));
    if (place != nullptr) in_files.insert(value.GetName());
  }
  return std::ranges::all_of(file.initializer(), [&](const onnx::TensorProto& tensor) {
    return tensor.data_location() != onnx::TensorProto::EXTERNAL || in_files.contains(tensor.name());
  });
}

void add_overridden_dims(const Ort::ConstGraph& graph, const onnx::GraphProto& file, ModelOptions& options) {
  std::map<std::string, std::vector<std::int64_t>> shapes;
  for (const Ort::ConstValueInfo& input : graph.GetInputs()) {
    if (const auto type = tensor_type_of(input); type != nullptr && input.IsRequiredGraphInput())
      shapes[input.GetName()] = type.GetShape();
  }
  for (const onnx::ValueInfoProto& input : file.input()) {
    for (const auto& [dim, extent] : std::views::zip(input.type().tensor_type().shape().dim(), shapes[input.name()])) {
      if (!dim.dim_param().empty() && extent >= 0) options.dims.try_emplace(dim.dim_param(), extent);
    }
  }
}

}  // namespace

std::optional<OriginalFile> original_file_of(const Ort::ConstGraph& graph, const ModelOptions& options) {
  OriginalFile original{graph.GetModelPath(), options};
  const Nodes nodes = graph.GetNodes();
  const auto is_taken = [](const Ort::ConstNode& node) { return !node.GetEpName().empty(); };
  if (nodes.empty() || std::ranges::any_of(nodes, is_taken)) return std::nullopt;
  try {
    if (onnx::ModelProto file; file.ParseFromString(map_file(original.path).text()) &&
                               has_same_ports(graph, file.graph()) && has_same_weights(graph, file.graph())) {
      add_overridden_dims(graph, file.graph(), original.options);
    } else {
      return std::nullopt;
    }
    if (std::ranges::all_of(node_support(original.path, import_options(original.options)), &NodeSupport::is_supported))
      return original;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the graph serves, and has its own errors.
  }
  return std::nullopt;
}

}  // namespace tilewright::provider
