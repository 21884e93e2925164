#include "frontend/onnx/declarations.h"

#include <onnx/onnx_pb.h>

#include <nlohmann/json.hpp>

#include "support/json.h"

namespace tilewright {

std::string declarations_text(const onnx::ModelProto& model) {
  using Json = nlohmann::ordered_json;
  Json output_dims = Json::array();
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    Json& names = output_dims.emplace_back(Json::array());
    for (const auto& dimension : output.type().tensor_type().shape().dim()) names.push_back(dimension.dim_param());
  }
  return json_text(Json{{"producer_name", model.producer_name()},
                        {"graph_name", model.graph().name()},
                        {"domain", model.domain()},
                        {"description", model.doc_string()},
                        {"graph_description", model.graph().doc_string()},
                        {"version", model.has_model_version() ? Json(model.model_version()) : Json()},
                        {"output_dims", output_dims}});
}

}  // namespace tilewright
