#include <array>
#include <cmath>
#include <cstdio>
#include <string>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

std::string printed(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
  std::array<char, 32> digits{};
  return {digits.data(), static_cast<std::size_t>(std::snprintf(digits.data(), digits.size(), "%.8g", number))};
}

}  // namespace

void print_numbers(const RoutineCall& call) {
  const LocaleScope locale(Alphabet::kAscii);
  const TensorView& x = call.inputs[0];
  const auto results = call.outputs.allocate(0, x.dims).elements<StringHandle>();
  for (std::size_t k = 0; k < results.size(); ++k) {
    results[k] = call.strings.intern(x.type == DType::kFloat64 ? printed(x.elements<double>()[k])
                                     : x.type == DType::kInt64 ? std::to_string(x.elements<std::int64_t>()[k])
                                                               : std::to_string(x.elements<std::uint64_t>()[k]));
  }
}

}  // namespace tilewright::routines
