// What the routines on strings need of an operating system (see system.h).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tilewright {

enum class Alphabet : std::uint8_t { kAscii, kUnicode };

// Sets this thread's locale, so that a result does not depend on the one that the program has chosen. The function
// below needs one. Throws RunError if the system has no locale for the alphabet.
class LocaleScope {
 public:
  explicit LocaleScope(Alphabet alphabet);
  LocaleScope(const LocaleScope&) = delete;
  LocaleScope& operator=(const LocaleScope&) = delete;
  ~LocaleScope();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Empty unless the text is valid UTF-8.
std::optional<std::string> change_case(std::string_view text, bool to_upper);

}  // namespace tilewright
