// Which of a model's nodes the compiler can take, for a host that runs the others itself.
#pragma once

#include <string>

#include "tilewright/error.h"

namespace tilewright {

// An If, a Loop, a Scan or a call of a function is one node, and is supported only if all of its body is.
struct NodeSupport {
  std::string name;  // If the model gives none, that of its first output.
  std::string op_type;
  std::string domain;  // "ai.onnx" for the default one.
  bool is_supported = false;
  Message reason;  // Why it is not supported. Empty if it is.
};

}  // namespace tilewright
