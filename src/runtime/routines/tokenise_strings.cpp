#include <algorithm>
#include <deque>
#include <vector>

#include "runtime/routines/matcher.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

using Tokens = std::vector<std::string_view>;

void require_utf8(std::string_view text) {
  while (!text.empty()) {
    const Character first = first_character(text);
    if (first.code == kInvalidCharacter) refuse("a string is not valid UTF-8");
    text.remove_prefix(first.bytes);
  }
}

// Adds the token unless it is too short.
bool add_token(Tokens& tokens, std::string_view token, std::int64_t least_characters) {
  std::size_t position = 0;
  for (std::int64_t count = 0; count < least_characters; ++count) {
    if (position == token.size()) return false;
    position = Matcher::after_character(token, position);
  }
  tokens.push_back(token);
  return true;
}

void add_matches(Tokens& tokens, std::string_view text, Matcher& matcher, std::int64_t least_characters) {
  matcher.for_each_match(text, [&](std::size_t begin, std::size_t end) {
    const bool is_added = add_token(tokens, text.substr(begin, end - begin), least_characters);
    return is_added ? end : Matcher::after_character(text, begin);
  });
}

// As in ONNX Runtime, a separator that matches no text takes the next character with it.
void add_gaps(Tokens& tokens, std::string_view text, Matcher& matcher, std::int64_t least_characters) {
  std::size_t start = 0;
  matcher.for_each_match(text, [&](std::size_t begin, std::size_t end) {
    add_token(tokens, text.substr(start, begin - start), least_characters);
    start = begin < end ? end : Matcher::after_character(text, begin);
    return start;
  });
  if (start < text.size()) add_token(tokens, text.substr(start), least_characters);
}

}  // namespace

void tokenise_strings(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto add_tokens = call.options[0] != 0 ? add_gaps : add_matches;
  const bool has_marks = call.options[2] != 0;
  std::deque<Matcher> matchers;
  for (const TensorView& program : call.inputs.subspan(2)) matchers.emplace_back(program);

  std::vector<StringHandle> all;
  std::vector<std::int64_t> counts;
  Tokens pieces;
  Tokens tokens;
  for (const StringHandle handle : x.elements<StringHandle>()) {
    tokens = {call.strings.text(handle)};
    require_utf8(tokens[0]);
    for (Matcher& matcher : matchers) {
      pieces.swap(tokens);
      tokens.clear();
      for (const std::string_view piece : pieces) add_tokens(tokens, piece, matcher, call.options[1]);
    }
    for (const std::string_view token : tokens) all.push_back(call.strings.intern(token));
    counts.push_back(std::ssize(tokens));
  }

  // With no tokens at all, there are no marks either.
  const std::int64_t width = all.empty() ? 0 : std::ranges::max(counts) + (has_marks ? 2 : 0);
  std::vector<std::int64_t> dims(x.dims.begin(), x.dims.end());
  dims.push_back(width);
  const auto result = call.outputs.allocate(0, dims).elements<StringHandle>();
  if (result.empty()) return;
  std::ranges::fill(result, call.inputs[1].elements<StringHandle>()[0]);
  auto token = all.begin();
  for (std::int64_t row = 0; row < x.size(); ++row) {
    auto place = result.begin() + row * width;
    if (has_marks) *place++ = call.strings.intern("\x02");
    place = std::copy_n(token, counts[row], place);
    token += counts[row];
    if (has_marks) *place = call.strings.intern("\x03");
  }
}

}  // namespace tilewright::routines
