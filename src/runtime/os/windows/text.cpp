#include "runtime/os/text.h"

#include <windows.h>

#include <clocale>
#include <utility>

#include "runtime/core/run_error.h"

namespace tilewright {
namespace {

// Calls a function that fills a buffer, or gives the length that it needs when there is none. Empty if it fails.
template <typename String, typename Fill>
String filled_by(const Fill& fill) {
  String text(fill(nullptr, 0), 0);
  text.resize(fill(text.data(), static_cast<int>(text.size())));
  return text;
}

}  // namespace

struct LocaleScope::State {
  int outer_mode = 0;
  std::wstring outer_locale;
};

// Only numbers depend on the locale here, so every alphabet has the same.
LocaleScope::LocaleScope(Alphabet /*alphabet*/) : state_(std::make_unique<State>()) {
  state_->outer_locale = ::_wsetlocale(LC_NUMERIC, nullptr);
  state_->outer_mode = ::_configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
  ::_wsetlocale(LC_NUMERIC, L"C");
}

LocaleScope::~LocaleScope() {
  ::_wsetlocale(LC_NUMERIC, state_->outer_locale.c_str());
  ::_configthreadlocale(state_->outer_mode);
}

std::optional<std::string> change_case(std::string_view text, bool to_upper) {
  if (text.empty()) return "";
  if (!std::in_range<int>(text.size())) refuse("a string has more than 2 GB");
  const auto wide = filled_by<std::wstring>([&](wchar_t* buffer, int room) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is the next argument.
    return ::MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text.data(), std::ssize(text), buffer, room);
  });
  if (wide.empty()) return std::nullopt;
  const DWORD mapping = LCMAP_LINGUISTIC_CASING | (to_upper ? LCMAP_UPPERCASE : LCMAP_LOWERCASE);
  const auto changed = filled_by<std::wstring>([&](wchar_t* buffer, int room) {
    return ::LCMapStringEx(LOCALE_NAME_INVARIANT, mapping, wide.data(), std::ssize(wide), buffer, room, nullptr,
                           nullptr, 0);
  });
  return filled_by<std::string>([&](char* buffer, int room) {
    return ::WideCharToMultiByte(CP_UTF8, 0, changed.data(), std::ssize(changed), buffer, room, nullptr, nullptr);
  });
}

}  // namespace tilewright
