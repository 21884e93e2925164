// Routines on strings and tokens.
#include <regex.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <cwctype>
#include <ranges>
#include <string>
#include <vector>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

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
const char* locale_for(const RoutineCall& call) {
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

constexpr std::string_view kSpaces = " \t\n\v\f\r";

// With no delimiter, runs of white space part the pieces, and none is empty.
std::vector<std::string_view> pieces_of(std::string_view text, std::string_view delimiter, std::int64_t most_splits) {
  std::vector<std::string_view> pieces;
  while (true) {
    if (delimiter.empty()) text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    if (text.empty() && (delimiter.empty() || pieces.empty())) return pieces;
    const std::size_t end = delimiter.empty() ? text.find_first_of(kSpaces) : text.find(delimiter);
    if (end == std::string_view::npos || std::ssize(pieces) == most_splits) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  pieces.push_back(delimiter.empty() ? text.substr(0, text.find_last_not_of(kSpaces) + 1) : text);
  return pieces;
}

class Pattern {
 public:
  Pattern(const std::string& expression, bool ignores_case) {
    const int status =
        regcomp(&compiled_, expression.c_str(), REG_EXTENDED | REG_NOSUB | (ignores_case ? REG_ICASE : 0));
    if (status == 0) return;
    std::array<char, 128> cause{};
    regerror(status, &compiled_, cause.data(), cause.size());
    refuse("its pattern is not valid: ", cause.data());
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  bool matches(const std::string& text) const {
    regmatch_t whole{0, static_cast<regoff_t>(text.size())};
    return regexec(&compiled_, text.c_str(), 0, &whole, REG_STARTEND) == 0;
  }

 private:
  regex_t compiled_{};
};

std::string printed(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
  std::array<char, 32> digits{};
  return {digits.data(), static_cast<std::size_t>(std::snprintf(digits.data(), digits.size(), "%.8g", number))};
}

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

void find_keys(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto keys = call.inputs[1].elements<std::int64_t>();
  const auto precedes = [&](std::int64_t a, std::int64_t b) {
    return x.type == DType::kString ? call.strings.text(a) < call.strings.text(b) : a < b;
  };
  std::ranges::transform(x.elements<std::int64_t>(), call.outputs.allocate(0, x.dims).elements<std::int64_t>().begin(),
                         [&](std::int64_t key) {
                           const auto found = std::ranges::lower_bound(keys, key, precedes);
                           return found != keys.end() && *found == key ? found - keys.begin() : std::ssize(keys);
                         });
}

void count_ngrams(const RoutineCall& call) {
  const TensorView& tokens = call.inputs[0];
  const TensorView& known = call.inputs[1];
  const std::int64_t columns = call.options[0];
  const std::int64_t length = tokens.dims[1];
  const std::int64_t longest = known.dims[1];
  const auto counts = call.outputs.allocate(0, std::array{tokens.dims[0], columns}).elements<float>();
  std::ranges::fill(counts, 0);

  const auto places = std::views::iota(std::int64_t{0}, known.dims[0]);
  const auto known_at = [&](std::int64_t place) {
    return known.elements<std::int64_t>().subspan(place * longest, longest);
  };
  std::vector<std::int64_t> ngram(longest);
  const auto count_from = [&](std::int64_t row, std::int64_t start, std::int64_t step) {
    std::ranges::fill(ngram, -1);
    for (std::int64_t n = 1; n <= std::min(longest, call.options[2]) && start + (n - 1) * step < length; ++n) {
      ngram[n - 1] = tokens.elements<std::int64_t>()[row * length + start + (n - 1) * step];
      // A single token skips nothing, so it counts once.
      if (n < call.options[1] || (n == 1 && step > 1)) continue;
      const auto found = std::ranges::partition_point(
          places, [&](std::int64_t place) { return std::ranges::lexicographical_compare(known_at(place), ngram); });
      if (found == places.end() || !std::ranges::equal(known_at(*found), ngram)) continue;
      ++counts[row * columns + call.inputs[2].elements<std::int64_t>()[*found]];
    }
  };
  for (std::int64_t row = 0; row < tokens.dims[0]; ++row) {
    for (std::int64_t skip = 0; skip <= std::min(call.options[3], length); ++skip) {
      for (std::int64_t start = 0; start < length; ++start) count_from(row, start, skip + 1);
    }
  }
}

void concat_strings(const RoutineCall& call) {
  const auto results = call.outputs.allocate(0, call.inputs[0].dims).elements<StringHandle>();
  std::ranges::transform(
      call.inputs[0].elements<StringHandle>(), call.inputs[1].elements<StringHandle>(), results.begin(),
      [&](StringHandle a, StringHandle b) { return call.strings.intern(call.strings.text(a) + call.strings.text(b)); });
}

void split_strings(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const std::string& delimiter = call.strings.text(call.inputs[1].elements<StringHandle>()[0]);
  std::vector<std::vector<std::string_view>> rows;
  std::int64_t widest = 0;
  for (const StringHandle handle : x.elements<StringHandle>()) {
    rows.push_back(pieces_of(call.strings.text(handle), delimiter, call.options[0]));
    widest = std::max<std::int64_t>(widest, std::ssize(rows.back()));
  }
  std::vector<std::int64_t> dims(x.dims.begin(), x.dims.end());
  dims.push_back(widest);
  auto piece = call.outputs.allocate(0, dims).elements<StringHandle>().begin();
  auto count = call.outputs.allocate(1, x.dims).elements<std::int64_t>().begin();
  for (std::vector<std::string_view>& row : rows) {
    *count++ = std::ssize(row);
    row.resize(widest);
    for (const std::string_view text : row) *piece++ = call.strings.intern(text);
  }
}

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

void match_strings(const RoutineCall& call) {
  const LocaleScope locale(locale_for(call));
  const Pattern pattern(call.strings.text(call.inputs[1].elements<StringHandle>()[0]), call.options[0] != 0);
  convert_strings<bool>(call, [&](const std::string& text) { return pattern.matches(text); });
}

void print_numbers(const RoutineCall& call) {
  const LocaleScope locale("C");
  const TensorView& x = call.inputs[0];
  const auto results = call.outputs.allocate(0, x.dims).elements<StringHandle>();
  for (std::size_t k = 0; k < results.size(); ++k) {
    results[k] = call.strings.intern(x.type == DType::kFloat64 ? printed(x.elements<double>()[k])
                                     : x.type == DType::kInt64 ? std::to_string(x.elements<std::int64_t>()[k])
                                                               : std::to_string(x.elements<std::uint64_t>()[k]));
  }
}

void parse_numbers(const RoutineCall& call) {
  const LocaleScope locale("C");
  if (call.outputs.type(0) == DType::kFloat64) return convert_strings<double>(call, parsed<double>);
  if (call.outputs.type(0) == DType::kInt64) return convert_strings<std::int64_t>(call, parsed<std::int64_t>);
  convert_strings<std::uint64_t>(call, parsed<std::uint64_t>);
}

}  // namespace tilewright::routines
