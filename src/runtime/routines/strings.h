// What the routines on strings share.
#pragma once

#include <algorithm>

#include "runtime/os/text.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

inline constexpr std::string_view kSpaces = " \t\n\v\f\r";

// Older systems have no locale for Unicode, and need none for ASCII.
inline Alphabet alphabet_of(const RoutineCall& call) {
  const auto is_ascii = [&](StringHandle handle) {
    return std::ranges::all_of(call.strings.text(handle), [](unsigned char byte) { return byte < 0x80; });
  };
  const auto all_ascii = [&](const TensorView& x) { return std::ranges::all_of(x.elements<StringHandle>(), is_ascii); };
  return std::ranges::all_of(call.inputs, all_ascii) ? Alphabet::kAscii : Alphabet::kUnicode;
}

// Fills the only output with `convert(text)` for each string of the first input.
template <typename T, typename Convert>
void convert_strings(const RoutineCall& call, const Convert& convert) {
  const TensorView& x = call.inputs[0];
  std::ranges::transform(x.elements<StringHandle>(), call.outputs.allocate(0, x.dims).elements<T>().begin(),
                         [&](StringHandle handle) { return convert(call.strings.text(handle)); });
}

}  // namespace tilewright::routines
