// What ONNX defines of operators: mostly from its own library, and from signatures.h where that is too old.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/onnx/model.h"
#include "ir/stage.h"

namespace tilewright::frontend {

// The type of each input that is a tensor.
using InputTypes = std::vector<std::optional<TensorType>>;

// The newest whose operators have been reviewed. Nothing, if ONNX does not define the domain.
std::optional<int> newest_opset(const std::string& domain);
// Throws InputError if the version is newer than that.
void check_opset(const std::string& domain, std::int64_t version);

// Throws InputError if the operator takes other numbers of inputs or outputs, or other types. One that ONNX does not
// define passes.
void check_signature(const NodeDef& node, int opset, const InputTypes& types);

// Whether ONNX defines the operator in terms of others.
bool has_function_body(const std::string& domain, const std::string& op_type);
// That definition. Throws InputError for an attribute that the operator does not have.
FunctionDef function_body(const NodeDef& node, int opset, const InputTypes& types);

struct StandardOperator {
  std::string domain;
  std::string op_type;
};

std::vector<StandardOperator> standard_operators();

}  // namespace tilewright::frontend
