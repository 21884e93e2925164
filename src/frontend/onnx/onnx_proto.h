// Conversions from and to ONNX's protobuf messages, for the few files that include their headers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "frontend/onnx/model.h"
#include "support/files.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace onnx {
class AttributeProto;
class FunctionProto;
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tilewright::frontend {

// The files that hold external tensors: in `folder` if there is one, and else beside `owner`, which is a model or a
// tensor file. Each is mapped once.
class WeightFiles {
 public:
  explicit WeightFiles(std::string owner = {}, std::string folder = {})
      : owner_(std::move(owner)), folder_(std::move(folder)) {}

  void lend(const std::string& location, std::string_view bytes) { lent_[location] = bytes; }
  std::shared_ptr<std::byte> find(const onnx::TensorProto& tensor, std::int64_t bytes);
  Names paths() const;

 private:
  std::string owner_;
  std::string folder_;
  std::map<std::string, MappedFile> files_;
  std::map<std::string, std::string_view> lent_;
};

// The width of a type that files pack, lowest bits first. In memory each such element has a byte to itself.
std::optional<int> packed_bits(DType type);

// These take large tensors out of the message instead of copying them.
Array take_array(onnx::TensorProto& tensor, WeightFiles& weights);
Array take_array(onnx::SparseTensorProto& tensor, WeightFiles& weights);
Attribute take_attribute(onnx::AttributeProto& attribute, WeightFiles& weights);
FunctionDef take_function(onnx::FunctionProto& function, WeightFiles& weights);

void write_array(const Array& array, onnx::TensorProto& tensor);
// `name` is that of the value, for a message.
std::string serialised(const google::protobuf::MessageLite& message, const std::string& name);

}  // namespace tilewright::frontend
