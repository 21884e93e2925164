#include "frontend/onnx/model_nodes.h"

#include <utility>

#include "frontend/onnx/importer.h"

namespace tilewright {

void frontend::Importer::record(const NodeDef& node, const Scope& scope, const std::function<void()>& import) {
  if (recorded_nodes == nullptr || local_function(model_, node) != nullptr) return import();
  const auto tensors_of = [&](const Names& names) {
    TensorIds ids;
    for (const std::string& name : names) {
      const auto found = scope.values.find(name);
      const Tensor* tensor = found == scope.values.end() ? nullptr : std::get_if<Tensor>(&found->second);
      ids.push_back(tensor != nullptr ? tensor->id : -1);
    }
    return ids;
  };
  const auto tensor_count = [&] { return static_cast<TensorId>(builder_.graph().tensors.size()); };
  ModelNode entry{.origin = {scope.prefix + node.name, node.op_type},
                  .domain = node.domain,
                  .inputs = tensors_of(node.inputs),
                  .first_tensor = tensor_count()};
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* reference = std::get_if<AttributeReference>(&attribute); reference == nullptr) {
      entry.attributes.emplace(name, attribute);
    } else if (scope.arguments != nullptr && scope.arguments->contains(reference->name)) {
      entry.attributes.emplace(name, scope.arguments->at(reference->name));
    }
  }
  {
    const Unrecorded inner(*this);
    import();
  }
  Names outputs = node.outputs;
  std::erase(outputs, "");
  entry.outputs = tensors_of(outputs);
  entry.end_tensor = tensor_count();
  recorded_nodes->push_back(std::move(entry));
}

ImportedModel import_with_nodes(const ModelSource& source, ImportOptions options) {
  ImportedModel model;
  options.recorded_nodes = &model.nodes;
  model.graph = import_model(source, options);
  return model;
}

}  // namespace tilewright
