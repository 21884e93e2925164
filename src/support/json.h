#pragma once

#include <string>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {

// Copying and printing JSON recurse, so a file of nothing but brackets would overflow the stack.
inline constexpr int kDeepestJson = 32;

// Bytes that are not UTF-8, as a model's names may hold, become U+FFFD. Without `indent` it is one line.
template <typename Json>
std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// A callback for nlohmann::json::parse.
inline auto refuse_deep_json(std::string where) {
  return [where = std::move(where)](int depth, auto /*event*/, const auto& /*parsed*/) {
    if (depth > kDeepestJson) throw InputError({where, concat("the JSON is nested more than ", kDeepestJson, " deep")});
    return true;
  };
}

}  // namespace tilewright
