// The sets of characters that a regular expression can name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewright::frontend {

// Ranges of code points, with both ends included.
using CharacterSet = std::vector<std::pair<std::int32_t, std::int32_t>>;

// The same characters, in ascending ranges that do not touch.
CharacterSet sorted(CharacterSet set);
CharacterSet complement_of(const CharacterSet& set);
CharacterSet in_either_case(CharacterSet set);

// One of the classes of ASCII that are written like [:alpha:].
std::optional<CharacterSet> posix_class(std::string_view name);
// A general category of Unicode such as "Lu", a group of them such as "L", or "Any".
std::optional<CharacterSet> unicode_class(std::string_view name);

}  // namespace tilewright::frontend
