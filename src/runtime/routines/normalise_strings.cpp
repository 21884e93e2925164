#include <algorithm>
#include <array>
#include <climits>
#include <cwchar>
#include <cwctype>
#include <string>
#include <vector>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

std::string in_case(std::string_view text, LetterCase letter_case) {
  if (letter_case == LetterCase::kUnchanged) return std::string(text);
  std::string changed;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t letter = 0;
    const std::size_t length = std::max<std::size_t>(std::mbrtowc(&letter, text.data(), text.size(), &state), 1);
    if (length > text.size()) refuse("a string is not valid UTF-8");
    text.remove_prefix(length);
    const std::wint_t other = letter_case == LetterCase::kLower ? std::towlower(letter) : std::towupper(letter);
    std::array<char, MB_LEN_MAX> bytes{};
    changed.append(bytes.data(), std::wcrtomb(bytes.data(), static_cast<wchar_t>(other), &state));
  }
  return changed;
}

}  // namespace

void normalise_strings(const RoutineCall& call) {
  const LocaleScope locale(locale_for(call));
  const auto compared = [&](StringHandle handle) {
    return in_case(call.strings.text(handle), call.options[1] != 0 ? LetterCase::kUnchanged : LetterCase::kLower);
  };
  std::vector<std::string> stop_words;
  std::ranges::transform(call.inputs[1].elements<StringHandle>(), std::back_inserter(stop_words), compared);
  std::vector<StringHandle> kept;
  for (const StringHandle handle : call.inputs[0].elements<StringHandle>()) {
    if (std::ranges::contains(stop_words, compared(handle))) continue;
    kept.push_back(call.strings.intern(in_case(call.strings.text(handle), static_cast<LetterCase>(call.options[0]))));
  }
  if (kept.empty()) kept.push_back(call.strings.intern(""));
  const TensorView result = call.outputs.allocate(0, std::array<std::int64_t, 1>{std::ssize(kept)});
  std::ranges::copy(kept, result.elements<StringHandle>().begin());
}

}  // namespace tilewright::routines
