// A model's inputs or outputs.
#pragma once

#include <string>
#include <vector>

#include "support/array.h"

namespace tilewright {

struct NamedArray {
  std::string name;  // Empty for one that is matched by its position.
  Array array;
};

using NamedArrays = std::vector<NamedArray>;

}  // namespace tilewright
