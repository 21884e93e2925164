// A model's inputs, outputs and metadata, as the structures of the C API.
#pragma once

#include <deque>
#include <vector>

#include "runtime/core/bytecode.h"
#include "runtime/core/c_types.h"

namespace tilewright {

class ModelDescription {
 public:
  explicit ModelDescription(bytecode::Program program);
  ModelDescription(const ModelDescription&) = delete;
  ModelDescription& operator=(const ModelDescription&) = delete;

  const tilewright_model_info& info() const { return info_; }

 private:
  tilewright_tensor_info describe(const bytecode::Port& port);

  bytecode::Program program_;
  std::deque<std::vector<const char*>> dim_names_;
  std::vector<tilewright_tensor_info> inputs_;
  std::vector<tilewright_tensor_info> outputs_;
  std::vector<tilewright_metadata> metadata_;
  std::vector<tilewright_step_info> steps_;
  std::vector<const char*> size_names_;
  tilewright_model_info info_{};
};

}  // namespace tilewright
