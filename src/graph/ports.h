// A model's inputs and outputs as its callers see them.
#pragma once

#include <string>

#include "ir/stage.h"

namespace tilewright {

struct Port {
  std::string name;
  TensorType type;  // Each extent is a constant or a bare size symbol.
  bool has_default = false;
};

}  // namespace tilewright
