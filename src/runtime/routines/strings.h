// What the routines on strings share.
#pragma once

#include <algorithm>
#include <clocale>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

inline constexpr std::string_view kSpaces = " \t\n\v\f\r";

// Sets this thread's locale, so that the result does not depend on the one that the program has chosen.
class LocaleScope {
 public:
  explicit LocaleScope(const char* name) : locale_(newlocale(LC_ALL_MASK, name, nullptr)) {
    if (locale_ == nullptr) throw RunError(message("this system lacks the locale ", name), RunFailure::kSystem);
    outer_ = uselocale(locale_);
  }
  LocaleScope(const LocaleScope&) = delete;
  LocaleScope& operator=(const LocaleScope&) = delete;

  ~LocaleScope() {
    uselocale(outer_);
    freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t outer_ = nullptr;
};

// Older systems have no C.UTF-8, and need none for ASCII.
inline const char* locale_for(const RoutineCall& call) {
  const auto is_ascii = [&](StringHandle handle) {
    return std::ranges::all_of(call.strings.text(handle), [](unsigned char byte) { return byte < 0x80; });
  };
  const auto all_ascii = [&](const TensorView& x) { return std::ranges::all_of(x.elements<StringHandle>(), is_ascii); };
  return std::ranges::all_of(call.inputs, all_ascii) ? "C" : "C.UTF-8";
}

// Fills the only output with `convert(text)` for each string of the first input.
template <typename T, typename Convert>
void convert_strings(const RoutineCall& call, const Convert& convert) {
  const TensorView& x = call.inputs[0];
  std::ranges::transform(x.elements<StringHandle>(), call.outputs.allocate(0, x.dims).elements<T>().begin(),
                         [&](StringHandle handle) { return convert(call.strings.text(handle)); });
}

}  // namespace tilewright::routines
