// One session's execution provider. ONNX Runtime asks which nodes it takes, fuses each set, and has those compiled.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "integrations/onnxruntime/kernel.h"
#include "integrations/onnxruntime/options.h"
#include "integrations/onnxruntime/original_file.h"

namespace tilewright::provider {

class Provider : public OrtEp {
 public:
  Provider(Options options, const OrtLogger* logger);
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims);
  // `saved` gets the node that stands for `fused` in a precompiled model, if one is being saved.
  std::unique_ptr<Kernel> compile(const Ort::ConstGraph& graph, const Ort::ConstNode& fused, Ort::Node& saved) const;
  Compiler compiler_for(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const;
  void tune(Compiler& compiler, double share) const;
  Notes log_as(OrtLoggingLevel level) const;

  Options options_;
  Ort::Logger logger_;

  // Of the latest claim, which the next compilation is for.
  std::optional<OriginalFile> original_;
  std::optional<Problem> bad_option_;  // ONNX Runtime only logs a failed claim, so this waits for the compilation.
  std::size_t claimed_nodes_ = 0;
  bool is_whole_ = false;  // One partition has every node, and so the model's own inputs and outputs.
};

}  // namespace tilewright::provider
