// Joins strings and integers. Built libraries have no streams, so the emulator cannot use support/text.h.
#pragma once

#include <concepts>
#include <string>

namespace tilewright::emulator {

template <typename... Parts>
std::string words(const Parts&... parts) {
  std::string text;
  const auto append = [&]<typename Part>(const Part& part) {
    if constexpr (std::integral<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

}  // namespace tilewright::emulator
