// Builds text from anything that can be streamed, and trims it.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace tilewright {

// Keys are built as text, so the locale of a program that hosts the compiler must not group their digits.
inline std::ostringstream plain_stream() {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  return stream;
}

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text = plain_stream();
  (text << ... << parts);
  return std::move(text).str();
}

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::ostringstream text = plain_stream();
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return std::move(text).str();
}

inline constexpr std::string_view kBlanks = " \t\r\n";

inline std::string_view trimmed(std::string_view text, std::string_view unwanted = kBlanks) {
  const std::size_t first = text.find_first_not_of(unwanted);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(unwanted) - first + 1);
}

}  // namespace tilewright
