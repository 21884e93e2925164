#include "frontend/operators/text/character_sets.h"

#include <algorithm>
#include <map>

#include "frontend/operators/text/unicode.h"
#include "runtime/routines/utf8.h"

namespace tilewright::frontend {

CharacterSet sorted(CharacterSet set) {
  std::ranges::sort(set);
  CharacterSet merged;
  for (const auto& [first, last] : set) {
    if (merged.empty() || first > merged.back().second + 1) merged.emplace_back(first, last);
    merged.back().second = std::max(merged.back().second, last);
  }
  return merged;
}

CharacterSet complement_of(const CharacterSet& set) {
  CharacterSet gaps;
  std::int32_t next = 0;
  for (const auto& [first, last] : sorted(set)) {
    if (next < first) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= routines::kLastCharacter) gaps.emplace_back(next, routines::kLastCharacter);
  return gaps;
}

CharacterSet in_either_case(CharacterSet set) {
  // The first round adds what the members fold to, and the second all else that folds to the same.
  for (int round = 0; round < 2; ++round) {
    const CharacterSet members = sorted(set);
    const auto has = [&](std::int32_t character) {
      const auto range = std::ranges::lower_bound(members, character, {}, &CharacterSet::value_type::second);
      return range != members.end() && range->first <= character;
    };
    for (const auto& [character, folded] : case_foldings()) {
      if (has(character) != has(folded)) set.insert(set.end(), {{character, character}, {folded, folded}});
    }
  }
  return set;
}

std::optional<CharacterSet> posix_class(std::string_view name) {
  static const std::map<std::string_view, CharacterSet> kClasses{
      {"alnum", {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}},
      {"alpha", {{'A', 'Z'}, {'a', 'z'}}},
      {"ascii", {{0, 0x7f}}},
      {"blank", {{'\t', '\t'}, {' ', ' '}}},
      {"cntrl", {{0, 0x1f}, {0x7f, 0x7f}}},
      {"digit", {{'0', '9'}}},
      {"graph", {{'!', '~'}}},
      {"lower", {{'a', 'z'}}},
      {"print", {{' ', '~'}}},
      {"punct", {{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}}},
      {"space", {{'\t', '\r'}, {' ', ' '}}},
      {"upper", {{'A', 'Z'}}},
      {"word", {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
      {"xdigit", {{'0', '9'}, {'A', 'F'}, {'a', 'f'}}},
  };
  const auto found = kClasses.find(name);
  return found == kClasses.end() ? std::nullopt : std::optional(found->second);
}

std::optional<CharacterSet> unicode_class(std::string_view name) {
  if (name == "Any") return complement_of({});
  CharacterSet set;
  for (const CategoryRun& run : category_runs()) {
    if (name == run.category || name == run.category.substr(0, 1)) set.emplace_back(run.first, run.last);
  }
  return set.empty() ? std::nullopt : std::optional(set);
}

}  // namespace tilewright::frontend
