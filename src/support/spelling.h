// Reads what people type. A mistake throws InputError, with `where` as the place.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/options.h"

namespace tilewright {

inline constexpr std::int64_t kLargestCount = 1'000'000'000;

std::int64_t parse_integer(const std::string& text, const std::string& where, std::int64_t least, std::int64_t most);

// A finite number that is not negative.
double parse_amount(const std::string& text, const std::string& where);

// As "90", "500ms", "10m" or "1h30m". It is more than zero, and at most a year.
Seconds parse_duration(const std::string& text, const std::string& where);

// Each text may be a list, as "Resize,Pad".
std::vector<std::string> words_in(const std::vector<std::string>& lists);

// The choice that `word` is a misspelling or an abbreviation of, if any.
std::optional<std::string> likely_meant(const std::string& word, const std::vector<std::string>& choices);

}  // namespace tilewright
