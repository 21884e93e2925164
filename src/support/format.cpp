#include "support/format.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "support/text.h"

namespace tilewright {

std::string fixed(double value, int decimals) { return concat(std::fixed, std::setprecision(decimals), value); }

std::string milliseconds_text(double milliseconds) {
  const double magnitude = milliseconds > 0 ? std::floor(std::log10(milliseconds)) : 0;
  return fixed(milliseconds, static_cast<int>(std::clamp(2 - magnitude, 0.0, 5.0))) + " ms";
}

std::string grouped(std::int64_t number) {
  std::string text = std::to_string(number);
  for (std::ptrdiff_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string cost_text(const Cost& cost) {
  return cost.unit == CostUnit::kCycles ? grouped(std::llround(cost.amount)) + " cycles"
                                        : milliseconds_text(cost.amount / 1e6);
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char byte : text) {
    const int code = static_cast<unsigned char>(byte);
    if (code < 0x20 || code == 0x7f) {
      shown += concat("\\x", std::hex, std::setw(2), std::setfill('0'), code);
    } else {
      shown += byte;
    }
  }
  return shown;
}

}  // namespace tilewright
