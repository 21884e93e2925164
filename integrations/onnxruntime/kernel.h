// Runs a built library as one node of ONNX Runtime's graph: on that runtime's threads, and straight into its tensors.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "integrations/onnxruntime/ort.h"
#include "measure/loaded_library.h"

namespace tilewright::provider {

class Kernel : public OrtNodeComputeInfo {
 public:
  // The library's inputs and outputs have the names of the node's. `threads` is the most to borrow, or zero for as
  // many as the library was built for.
  Kernel(const File& library, const std::string& path, const Ort::ConstNode& node, int threads);

 private:
  void compute(OrtKernelContext* context) const;

  LoadedLibrary library_;
  std::vector<std::pair<std::size_t, std::string>> inputs_;  // Those of the node's that the library takes.
  std::vector<std::string> outputs_;
  int threads_;
};

}  // namespace tilewright::provider
