#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

template <typename T>
T parsed(const std::string& text) {
  if constexpr (std::is_integral_v<T>) {
    // A double would lose the last digits.
    T exact = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), exact);
    if (error == std::errc{} && end == text.data() + text.size()) return exact;
  }
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || text.find_first_not_of(kSpaces, end - text.c_str()) != std::string::npos) {
    refuse("the string '", text, "' is not a number");
  }
  if constexpr (std::is_integral_v<T>) {
    if (!(std::abs(number) < 0x1p63)) refuse("the number '", text, "' does not fit an integer");
    return static_cast<T>(static_cast<std::int64_t>(number));
  } else {
    return number;
  }
}

}  // namespace

void parse_numbers(const RoutineCall& call) {
  const LocaleScope locale(Alphabet::kAscii);
  if (call.outputs.type(0) == DType::kFloat64) return convert_strings<double>(call, parsed<double>);
  if (call.outputs.type(0) == DType::kInt64) return convert_strings<std::int64_t>(call, parsed<std::int64_t>);
  convert_strings<std::uint64_t>(call, parsed<std::uint64_t>);
}

}  // namespace tilewright::routines
