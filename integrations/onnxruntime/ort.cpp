#include "integrations/onnxruntime/ort.h"

#include <ranges>

#include "frontend/onnx/onnx_proto.h"

namespace tilewright::provider {
namespace {

Values without_omitted(Values values) {
  std::erase(values, nullptr);
  return values;
}

}  // namespace

Values values_read_by(const Ort::ConstNode& node) {
  Values values = without_omitted(node.GetInputs());
  values.append_range(node.GetImplicitInputs());
  return values;
}

Values values_made_by(const Ort::ConstNode& node) { return without_omitted(node.GetOutputs()); }

std::vector<std::string> names_of(const Values& values) {
  return {std::from_range, values | std::views::transform(&Ort::ConstValueInfo::GetName)};
}

Ort::ConstTensorTypeAndShapeInfo tensor_type_of(const Ort::ConstValueInfo& value) {
  const OrtTypeInfo* type = nullptr;
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  if (Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() && type != nullptr)
    Ort::ThrowOnError(Ort::GetApi().CastTypeInfoToTensorInfo(type, &tensor));
  return Ort::ConstTensorTypeAndShapeInfo(tensor);
}

bool is_container(const Ort::ConstValueInfo& value) {
  const OrtTypeInfo* type = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() || type == nullptr) return false;
  const ONNXType kind = Ort::ConstTypeInfo(type).GetONNXType();
  return kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_OPTIONAL || kind == ONNX_TYPE_MAP;
}

bool has_packed_elements(const Ort::ConstValueInfo& value) {
  const Ort::ConstTensorTypeAndShapeInfo tensor = tensor_type_of(value);
  return tensor != nullptr && frontend::packed_bits(static_cast<DType>(tensor.GetElementType())).has_value();
}

}  // namespace tilewright::provider
