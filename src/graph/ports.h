// A model's inputs and outputs as its callers see them.
#pragma once

#include <string>
#include <string_view>

#include "ir/stage.h"

namespace tilewright {

struct Port {
  std::string name;
  TensorType type;  // Each extent is a constant or a bare size symbol.
  bool has_default = false;
};

// Dimensions that share a name need not be equal. So the size symbols for `length` are length, length′2, length′3, ...
inline constexpr std::string_view kLaterUseMark = "′";

inline std::string symbol_for_use(const std::string& name, std::size_t use) {
  return use == 0 ? name : name + std::string(kLaterUseMark) + std::to_string(use + 1);
}

// What the model calls the dimension.
inline std::string declared_name(const std::string& symbol) { return symbol.substr(0, symbol.find(kLaterUseMark)); }

}  // namespace tilewright
