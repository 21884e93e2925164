#include "runtime/core/description.h"

#include <utility>

namespace tilewright {

ModelDescription::ModelDescription(bytecode::Program program) : program_(std::move(program)) {
  for (const bytecode::Port& port : program_.inputs) inputs_.push_back(describe(port));
  for (const bytecode::Port& port : program_.outputs) outputs_.push_back(describe(port));
  for (const auto& [key, value] : program_.about.metadata) metadata_.push_back({key.c_str(), value.c_str()});
  for (const auto& [label, node, workload, operations, bytes] : program_.steps) {
    steps_.push_back({label.c_str(), node.c_str(), workload.c_str(), operations, bytes});
  }
  for (const auto& symbol : program_.symbols) size_names_.push_back(symbol.first.c_str());
  info_ = {.api_version = TILEWRIGHT_API_VERSION,
           .name = program_.about.name.c_str(),
           .model_hash = program_.about.model_hash.c_str(),
           .target = program_.about.target.c_str(),
           .tool_version = program_.about.tool_version.c_str(),
           .input_count = inputs_.size(),
           .inputs = inputs_.data(),
           .output_count = outputs_.size(),
           .outputs = outputs_.data(),
           .metadata_count = metadata_.size(),
           .metadata = metadata_.data(),
           .step_count = steps_.size(),
           .steps = steps_.data(),
           .size_count = size_names_.size(),
           .size_names = size_names_.data()};
}

tilewright_tensor_info ModelDescription::describe(const bytecode::Port& port) {
  std::vector<const char*>& names = dim_names_.emplace_back();
  for (const std::string& name : port.dim_names) names.push_back(name.c_str());
  return {.name = port.name.c_str(),
          .type = static_cast<std::int32_t>(program_.values[port.value].type),
          .rank = static_cast<std::int32_t>(port.shape.size()),
          .shape = port.shape.data(),
          .dim_names = names.data(),
          .is_optional = port.default_value != bytecode::kNoValue ? 1 : 0};
}

}  // namespace tilewright
