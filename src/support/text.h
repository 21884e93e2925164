// Builds messages from anything that can be streamed.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace tilewright {

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return std::move(text).str();
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return std::move(text).str();
}

}  // namespace tilewright
