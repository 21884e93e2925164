#include "frontend/operators/regex.h"

#include <cctype>
#include <optional>

#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

// The members of \d, \s or \w, as they stand in brackets.
std::optional<std::string> class_members(char letter) {
  if (letter == 'd') return "0-9";
  if (letter == 's') return "\t\n\f\r ";
  if (letter == 'w') return "0-9A-Za-z_";
  return std::nullopt;
}

// POSIX has no escapes in brackets, but any character may be written as a collating symbol.
std::string in_brackets(char letter) {
  return std::string_view("[]^-").contains(letter) ? concat("[.", letter, ".]") : std::string(1, letter);
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  PosixPattern run() {
    PosixPattern posix{.expression = "^(", .ignores_case = take("(?i)")};
    while (!rest_.empty()) posix.expression += piece();
    if (depth_ != 0) refuse("its parentheses do not pair up");
    posix.expression += ")$";
    return posix;
  }

 private:
  std::string piece() {
    const char letter = next();
    if (letter == '\\') return escape();
    if (letter == '[') return brackets();
    if (letter == '.') return "[^\n]";
    if (letter == '(') open_group();
    if (letter == ')' && --depth_ < 0) refuse("its parentheses do not pair up");
    // Whether a repetition is lazy cannot change whether the whole string matches.
    if (std::string_view("*+?}").contains(letter)) take("?");
    return {letter};
  }

  void open_group() {
    ++depth_;
    if (take("?P<")) {
      while (next() != '>') continue;
    } else if (!take("?:") && take("?")) {
      refuse("the only flag supported is (?i) at the start");
    }
  }

  std::string escape() {
    const char letter = next();
    if (const auto members = class_members(letter)) return "[" + *members + "]";
    if (const auto members = class_members(static_cast<char>(letter - 'A' + 'a'))) return "[^" + *members + "]";
    if (letter == 'b' || letter == 'B') return {'\\', letter};
    if (letter == 'A' || letter == 'z') return letter == 'A' ? "^" : "$";
    return "[" + in_brackets(escaped(letter)) + "]";
  }

  std::string brackets() {
    std::string text = take("^") ? "[^" : "[";
    if (take("]")) text += in_brackets(']');
    bool may_start_range = false;
    while (!take("]")) {
      if (take("[:")) {
        for (text += "[:"; !text.ends_with(":]");) text += next();
        may_start_range = false;
        continue;
      }
      char letter = next();
      if (letter == '-' && may_start_range && !rest_.starts_with(']')) {
        text += "-" + in_brackets(take("\\") ? escaped(next()) : next());
        may_start_range = false;
        continue;
      }
      const bool is_escaped = letter == '\\';
      if (is_escaped) letter = next();
      const auto members = is_escaped ? class_members(letter) : std::nullopt;
      text += members ? *members : in_brackets(is_escaped ? escaped(letter) : letter);
      may_start_range = !members;
    }
    return text + "]";
  }

  // The character that a backslash and this letter stand for.
  char escaped(char letter) const {
    if (const std::size_t control = std::string_view("afnrtv").find(letter); control != std::string_view::npos) {
      return "\a\f\n\r\t\v"[control];
    }
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) refuse(concat("\\", letter, " is not supported there"));
    return letter;
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char next() {
    if (rest_.empty()) refuse("it ends too early");
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError({.cause = concat("cannot use the pattern '", pattern_, "': ", cause)});
  }

  std::string_view pattern_;
  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

PosixPattern to_posix(std::string_view pattern) { return Translator(pattern).run(); }

}  // namespace tilewright::frontend
