#pragma once

#include <string>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {

// Copying and printing JSON recurse, so a file of nothing but brackets would overflow the stack.
inline constexpr int kDeepestJson = 32;

// A callback for nlohmann::json::parse.
inline auto refuse_deep_json(std::string where) {
  return [where = std::move(where)](int depth, auto /*event*/, const auto& /*parsed*/) {
    if (depth > kDeepestJson) throw InputError({where, concat("the JSON is nested more than ", kDeepestJson, " deep")});
    return true;
  };
}

}  // namespace tilewright
