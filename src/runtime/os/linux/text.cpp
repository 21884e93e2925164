#include "runtime/os/text.h"

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "runtime/core/run_error.h"

namespace tilewright {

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

}  // namespace tilewright
