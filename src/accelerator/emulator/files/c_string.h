#pragma once

#include <string>
#include <string_view>

namespace tilewright::emulator {

// A C literal of any bytes, with nothing in it that could end a line or a comment, or form a trigraph.
inline std::string c_string(std::string_view bytes) {
  std::string literal = "\"";
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte >= ' ' && byte <= '~' && !std::string_view("\"\\?*").contains(bytes[i])) {
      literal += bytes[i];
      continue;
    }
    // An octal escape needs its leading zeros only before a digit.
    const bool precedes_digit = i + 1 < bytes.size() && bytes[i + 1] >= '0' && bytes[i + 1] <= '9';
    literal += '\\';
    for (const int shift : {6, 3, 0}) {
      if (precedes_digit || shift == 0 || byte >> shift != 0) literal += static_cast<char>('0' + (byte >> shift) % 8);
    }
  }
  return literal + '"';
}

}  // namespace tilewright::emulator
