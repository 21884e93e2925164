#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

std::string in_case(std::string_view text, LetterCase letter_case) {
  if (letter_case == LetterCase::kUnchanged) return std::string(text);
  const bool to_upper = letter_case == LetterCase::kUpper;
  const char first_letter = to_upper ? 'a' : 'A';
  const auto is_plain = [](unsigned char byte) { return byte < 0x80; };
  std::string result;
  result.reserve(text.size());
  // The system converts one character at a time, so it gets only the runs that are not ASCII.
  for (auto next = text.begin(); next != text.end();) {
    for (; next != text.end() && is_plain(*next); ++next) {
      result += first_letter <= *next && *next < first_letter + 26 ? static_cast<char>(*next ^ ('a' ^ 'A')) : *next;
    }
    const auto end = std::find_if(next, text.end(), is_plain);
    const std::optional<std::string> changed = change_case({next, end}, to_upper);
    if (!changed) refuse("a string is not valid UTF-8");
    result += *changed;
    next = end;
  }
  return result;
}

}  // namespace

void normalise_strings(const RoutineCall& call) {
  const LocaleScope locale(alphabet_of(call));
  const auto compared = [&](StringHandle handle) {
    return in_case(call.strings.text(handle), call.options[1] != 0 ? LetterCase::kUnchanged : LetterCase::kLower);
  };
  std::vector<std::string> stop_words;
  std::ranges::transform(call.inputs[1].elements<StringHandle>(), std::back_inserter(stop_words), compared);
  std::ranges::sort(stop_words);
  std::vector<StringHandle> kept;
  for (const StringHandle handle : call.inputs[0].elements<StringHandle>()) {
    if (!stop_words.empty() && std::ranges::binary_search(stop_words, compared(handle))) continue;
    kept.push_back(call.strings.intern(in_case(call.strings.text(handle), static_cast<LetterCase>(call.options[0]))));
  }
  if (kept.empty()) kept.push_back(call.strings.intern(""));
  const TensorView result = call.outputs.allocate(0, std::array<std::int64_t, 1>{std::ssize(kept)});
  std::ranges::copy(kept, result.elements<StringHandle>().begin());
}

}  // namespace tilewright::routines
