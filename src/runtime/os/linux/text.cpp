#include "runtime/os/text.h"

#include <regex.h>

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "runtime/core/run_error.h"

namespace tilewright {
namespace {

class PosixPattern {
 public:
  PosixPattern(const std::string& expression, bool ignores_case) {
    const int status =
        regcomp(&compiled_, expression.c_str(), REG_EXTENDED | REG_NOSUB | (ignores_case ? REG_ICASE : 0));
    if (status == 0) return;
    std::array<char, 128> cause{};
    regerror(status, &compiled_, cause.data(), cause.size());
    refuse("its pattern is not valid: ", cause.data());
  }
  PosixPattern(const PosixPattern&) = delete;
  PosixPattern& operator=(const PosixPattern&) = delete;
  ~PosixPattern() { regfree(&compiled_); }

  bool operator()(const std::string& text) const {
    regmatch_t whole{0, static_cast<regoff_t>(text.size())};
    return regexec(&compiled_, text.c_str(), 0, &whole, REG_STARTEND) == 0;
  }

 private:
  regex_t compiled_{};
};

}  // namespace

struct LocaleScope::State {
  locale_t own = nullptr;
  locale_t outer = nullptr;
};

LocaleScope::LocaleScope(Alphabet alphabet) : state_(std::make_unique<State>()) {
  const char* name = alphabet == Alphabet::kAscii ? "C" : "C.UTF-8";
  state_->own = newlocale(LC_ALL_MASK, name, nullptr);
  if (state_->own == nullptr) throw RunError(message("this system lacks the locale ", name), RunFailure::kSystem);
  state_->outer = uselocale(state_->own);
}

LocaleScope::~LocaleScope() {
  uselocale(state_->outer);
  freelocale(state_->own);
}

std::optional<std::string> change_case(std::string_view text, bool to_upper) {
  std::string changed;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t letter = 0;
    const std::size_t length = std::max<std::size_t>(std::mbrtowc(&letter, text.data(), text.size(), &state), 1);
    if (length > text.size()) return std::nullopt;
    text.remove_prefix(length);
    const std::wint_t other = to_upper ? std::towupper(letter) : std::towlower(letter);
    std::array<char, MB_LEN_MAX> bytes{};
    changed.append(bytes.data(), std::wcrtomb(bytes.data(), static_cast<wchar_t>(other), &state));
  }
  return changed;
}

Pattern compile_pattern(const std::string& expression, bool ignores_case) {
  return Pattern(std::in_place_type<PosixPattern>, expression, ignores_case);
}

}  // namespace tilewright
