// A recursive descent parser that emits Thompson's construction. Jumps are relative, so fragments can simply be joined.
#include "frontend/operators/text/regex.h"

#include <cctype>
#include <charconv>
#include <map>
#include <optional>

#include "frontend/operators/text/character_sets.h"
#include "runtime/routines/matcher.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

using routines::Instruction;
using routines::Neighbour;
using Code = std::vector<Instruction>;

constexpr int kMostRepeats = 1000;
constexpr int kDeepestGroup = 1000;
constexpr std::int64_t kMostInstructions = 1'000'000;

Instruction fork_to(std::int64_t a, std::int64_t b) {
  return {Instruction::kFork, static_cast<std::int32_t>(a), static_cast<std::int32_t>(b)};
}

Code assertion(bool (*holds)(Neighbour before, Neighbour after)) {
  std::int32_t cases = 0;
  for (const Neighbour before : routines::kNeighbours) {
    for (const Neighbour after : routines::kNeighbours) cases |= holds(before, after) ? case_bit(before, after) : 0;
  }
  return {{Instruction::kAssert, cases}};
}

bool starts_text(Neighbour before, Neighbour /*after*/) { return before == Neighbour::kNone; }
bool starts_line(Neighbour before, Neighbour after) {
  return starts_text(before, after) || before == Neighbour::kNewline;
}
bool ends_text(Neighbour /*before*/, Neighbour after) { return after == Neighbour::kNone; }
bool ends_line(Neighbour before, Neighbour after) { return ends_text(before, after) || after == Neighbour::kNewline; }
bool bounds_word(Neighbour before, Neighbour after) {
  return (before == Neighbour::kWord) != (after == Neighbour::kWord);
}
bool bounds_no_word(Neighbour before, Neighbour after) { return !bounds_word(before, after); }

struct Repetition {
  int least = 0;
  std::optional<int> most;
};

class Compiler {
 public:
  explicit Compiler(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  Code run() {
    Code code = alternatives(0);
    if (!rest_.empty()) refuse("its parentheses do not pair up");
    code.push_back({Instruction::kAccept});
    for (Instruction& instruction : code) {
      if (instruction.kind == Instruction::kConsume) instruction.a += static_cast<std::int32_t>(code.size());
    }
    code.append_range(ranges_);
    return code;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool has_lines = false;
    bool dot_matches_newline = false;
  };

  Code alternatives(int depth) {
    Code code;
    std::vector<std::int64_t> exits;
    Code choice = sequence(depth);
    for (; take("|"); choice = sequence(depth)) {
      code.push_back(fork_to(1, std::ssize(choice) + 2));
      append(code, choice);
      exits.push_back(std::ssize(code));
      code.emplace_back();
    }
    append(code, choice);
    for (const std::int64_t exit : exits) code[exit] = fork_to(std::ssize(code) - exit, std::ssize(code) - exit);
    return code;
  }

  Code sequence(int depth) {
    Code code;
    while (!rest_.empty() && !rest_.starts_with('|') && !rest_.starts_with(')')) {
      if (take_repetition()) refuse("a repetition has nothing to repeat");
      const Code item = take("\\Q") ? last_quoted(code) : atom(depth);
      const std::optional<Repetition> repetition = take_repetition();
      append(code, repetition ? repeated(item, *repetition) : item);
    }
    return code;
  }

  // Appends the characters up to \E but for the last, since a repetition applies to that alone.
  Code last_quoted(Code& code) {
    Code last;
    while (!rest_.empty() && !take("\\E")) append(code, std::exchange(last, literal(next())));
    return last;
  }

  std::optional<Repetition> take_repetition() {
    const std::optional<Repetition> repetition = take("*")   ? Repetition{0, {}}
                                                 : take("+") ? Repetition{1, {}}
                                                 : take("?") ? Repetition{0, 1}
                                                             : take_counts();
    if (repetition) take("?");  // Laziness does not change which match is the longest.
    return repetition;
  }

  // {n}, {n,} or {n,m}. Any other brace stands for itself.
  std::optional<Repetition> take_counts() {
    const std::string_view start = rest_;
    const std::optional<int> least = take("{") ? take_number(10, rest_.size()) : std::nullopt;
    const std::optional<int> most = least && take(",") ? take_number(10, rest_.size()) : least;
    if (!least || !take("}")) {
      rest_ = start;
      return std::nullopt;
    }
    if (most.value_or(*least) < *least || most.value_or(*least) > kMostRepeats) {
      refuse(concat("the counts of a repetition must be in order, and at most ", kMostRepeats));
    }
    return Repetition{*least, most};
  }

  Code repeated(const Code& item, const Repetition& repetition) const {
    const std::int64_t size = std::ssize(item);
    Code code;
    for (int count = 0; count < repetition.least; ++count) append(code, item);
    if (!repetition.most) {
      if (repetition.least == 0) {
        code.push_back(fork_to(1, size + 2));
        append(code, item);
      }
      code.push_back(fork_to(-size, 1));
      return code;
    }
    for (int left = *repetition.most - repetition.least; left > 0; --left) {
      code.push_back(fork_to(1, left * (size + 1)));
      append(code, item);
    }
    return code;
  }

  Code atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return one_of(brackets());
    if (take(".")) return one_of(complement_of(flags_.dot_matches_newline ? CharacterSet{} : only('\n')));
    if (take("^")) return assertion(flags_.has_lines ? starts_line : starts_text);
    if (take("$")) return assertion(flags_.has_lines ? ends_line : ends_text);
    if (take("\\A")) return assertion(starts_text);
    if (take("\\z")) return assertion(ends_text);
    if (take("\\b")) return assertion(bounds_word);
    if (take("\\B")) return assertion(bounds_no_word);
    if (const std::optional<CharacterSet> named = take_escaped_class()) return one_of(*named);
    return literal(character());
  }

  Code group(int depth) {
    if (depth > kDeepestGroup) refuse(concat("its groups nest more than ", kDeepestGroup, " deep"));
    const Flags outer = flags_;
    if (rest_.starts_with("?<=") || rest_.starts_with("?<!")) refuse("RE2's syntax has no look-behind");
    if (take("?P<") || take("?<")) {
      take_until(">");
    } else if (take("?")) {
      take_flags();
      if (take(")")) return {};  // The flags hold to the end of the enclosing group.
      if (!take(":")) refuse("'(?' must go on with a name, with flags among i, m, s and U, or with ':'");
    }
    Code code = alternatives(depth);
    if (!take(")")) refuse("its parentheses do not pair up");
    flags_ = outer;
    return code;
  }

  void take_flags() {
    for (bool is_on = true;;) {
      if (take("i")) {
        flags_.ignores_case = is_on;
      } else if (take("m")) {
        flags_.has_lines = is_on;
      } else if (take("s")) {
        flags_.dot_matches_newline = is_on;
      } else if (is_on && take("-")) {
        is_on = false;
      } else if (!take("U")) {  // It only makes repetitions lazy.
        return;
      }
    }
  }

  CharacterSet brackets() {
    const bool is_negated = take("^");
    CharacterSet set;
    do {  // A bracket that comes first stands for itself.
      set.append_range(member());
    } while (!take("]"));
    return is_negated ? complement_of(set) : set;
  }

  CharacterSet member() {
    if (rest_.starts_with("[:") && rest_.substr(2).contains(":]") && take("[:")) {
      const bool is_negated = take("^");
      const std::string_view name = take_until(":]");
      const std::optional<CharacterSet> set = posix_class(name);
      if (!set) refuse(concat("there is no class [:", name, ":]"));
      return with_cases(*set, is_negated);
    }
    if (const std::optional<CharacterSet> named = take_escaped_class()) return *named;
    const std::int32_t first = character();
    const std::int32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
    if (last < first) refuse("a range ends before it starts");
    return with_cases({{first, last}});
  }

  // \d, \s, \w or \p, or in upper case their complements.
  std::optional<CharacterSet> take_escaped_class() {
    if (rest_.size() < 2 || rest_[0] != '\\' || !std::string_view("dswpDSWP").contains(rest_[1])) return std::nullopt;
    const int kind = std::tolower(rest_[1]);
    bool is_negated = kind != rest_[1];
    rest_.remove_prefix(2);
    if (kind == 's') return with_cases({{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}}, is_negated);
    if (kind != 'p') return with_cases(*posix_class(kind == 'd' ? "digit" : "word"), is_negated);

    std::string_view name = rest_.substr(0, 1);
    if (next() == '{') {
      is_negated = is_negated != take("^");
      name = take_until("}");
    }
    const std::optional<CharacterSet> set = unicode_class(name);
    if (!set) refuse(concat("\\p{", name, "} is no general category, and scripts are not supported"));
    return with_cases(*set, is_negated);
  }

  // One character, which may be written as an escape.
  std::int32_t character() {
    if (!take("\\")) return next();
    if (take("x")) {
      const bool has_braces = take("{");
      const std::size_t left = rest_.size();
      const std::optional<int> code = take_number(16, has_braces ? left : 2);
      if (!code || *code > routines::kLastCharacter || !(has_braces ? take("}") : left - rest_.size() == 2)) {
        refuse("\\x must go on with two hexadecimal digits, or with a code point in braces");
      }
      return *code;
    }
    const std::string_view digits = rest_;
    if (const std::optional<int> code = take_number(8, 3)) {
      if (*code != 0 && digits.size() - rest_.size() == 1) refuse("RE2's syntax has no back-references");
      return *code;
    }
    const std::int32_t letter = next();
    if (letter < 0x80 && std::isalnum(letter) == 0) return letter;
    const std::size_t control = std::string_view("afnrtv").find(digits[0]);
    if (control == std::string_view::npos) {
      refuse(concat("\\", digits.substr(0, digits.size() - rest_.size()), " is not supported there"));
    }
    return "\a\f\n\r\t\v"[control];
  }

  static CharacterSet only(std::int32_t character) { return {{character, character}}; }

  CharacterSet with_cases(CharacterSet set, bool is_negated = false) const {
    if (flags_.ignores_case) set = in_either_case(std::move(set));
    return is_negated ? complement_of(set) : set;
  }

  Code literal(std::int32_t character) { return one_of(with_cases(only(character))); }

  Code one_of(CharacterSet set) {
    const auto [entry, is_new] = first_ranges_.emplace(sorted(std::move(set)), ranges_.size());
    if (is_new) {
      for (const auto& [first, last] : entry->first) append(ranges_, {{Instruction::kRange, first, last}});
    }
    return {{Instruction::kConsume, entry->second, static_cast<std::int32_t>(entry->first.size())}};
  }

  void append(Code& code, const Code& more) const {
    if (std::ssize(code) + std::ssize(more) > kMostInstructions) {
      refuse(concat("it needs more than ", kMostInstructions, " instructions"));
    }
    code.append_range(more);
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take_until(std::string_view end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(text.size());
    if (!take(end)) refuse("it ends too early");
    return text;
  }

  std::optional<int> take_number(int base, std::size_t most_digits) {
    int number = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    if (error != std::errc{} || rest_.starts_with('-')) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return number;
  }

  std::int32_t next() {
    if (rest_.empty()) refuse("it ends too early");
    const routines::Character first = routines::first_character(rest_);
    if (first.code == routines::kInvalidCharacter) refuse("it is not valid UTF-8");
    rest_.remove_prefix(first.bytes);
    return first.code;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError({.cause = concat("cannot use the pattern '", pattern_, "': ", cause)});
  }

  std::string_view pattern_;
  std::string_view rest_;
  Flags flags_;
  Code ranges_;
  std::map<CharacterSet, std::int32_t> first_ranges_;
};

}  // namespace

Array compile_regex(std::string_view pattern) {
  std::vector<std::int32_t> words;
  for (const auto& [kind, a, b] : Compiler(pattern).run()) words.insert(words.end(), {kind, a, b});
  return Array::of(DType::kInt32, {std::ssize(words) / 3, 3}, words);
}

}  // namespace tilewright::frontend
