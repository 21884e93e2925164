#include <regex.h>

#include <array>
#include <string>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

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

}  // namespace

void match_strings(const RoutineCall& call) {
  const LocaleScope locale(locale_for(call));
  const Pattern pattern(call.strings.text(call.inputs[1].elements<StringHandle>()[0]), call.options[0] != 0);
  convert_strings<bool>(call, [&](const std::string& text) { return pattern.matches(text); });
}

}  // namespace tilewright::routines
