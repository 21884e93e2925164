// What operators take and give. ONNX's library knows that up to its own release, and the revisions here go on from
// there.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace tilewright::frontend {

struct Signature {
  struct Input {
    std::string name;
    std::string type_parameter;  // Inputs that have the same one must have the same type. May be empty.
    std::set<DType> types;
  };
  struct Count {
    int least = 1;
    int most = 1;
  };

  std::vector<Input> inputs;  // The last one stands for any further ones.
  Count input_count;
  Count output_count;
};

// The signature of an operator of the default domain at an opset, given the one that ONNX's library has, if any.
std::optional<Signature> revised_signature(std::string_view op_type, int opset, std::optional<Signature> linked);

}  // namespace tilewright::frontend
