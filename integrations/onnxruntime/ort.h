// ONNX Runtime's C++ interface, and the few helpers that all of the provider needs.
//
// The provider in reading order: factory.cpp is what ONNX Runtime loads, and makes a Provider for each session. That
// claims nodes (original_file.h, partitions.h), compiles or loads them (submodel.h, precompiled.h), and runs them
// (kernel.h).
#pragma once

#define ORT_API_MANUAL_INIT  // The table of functions comes from the runtime that loads the plugin.
#include <onnxruntime_cxx_api.h>

#include <concepts>
#include <exception>
#include <string>
#include <vector>

#include "support/error.h"

namespace tilewright::provider {

inline constexpr const char* kName = "TilewrightExecutionProvider";

using Nodes = std::vector<Ort::ConstNode>;
using Values = std::vector<Ort::ConstValueInfo>;

// An option is called by its key.
std::string option_wording(Term term);

// No exception may reach ONNX Runtime.
OrtStatus* guarded(const std::invocable auto& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const InputError& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.message().text(option_wording).c_str());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

inline void require(const Ort::Status& status) {
  if (!status.IsOK()) throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

// These two leave out what is omitted. A node also reads whatever its bodies take from outside.
Values values_read_by(const Ort::ConstNode& node);
Values values_made_by(const Ort::ConstNode& node);

std::vector<std::string> names_of(const Values& values);

// Null unless the value is known to be a tensor.
Ort::ConstTensorTypeAndShapeInfo tensor_type_of(const Ort::ConstValueInfo& value);

// A sequence, an optional or a map.
bool is_container(const Ort::ConstValueInfo& value);

// ONNX Runtime packs several such elements into a byte, where a library gives each its own.
bool has_packed_elements(const Ort::ConstValueInfo& value);

}  // namespace tilewright::provider
