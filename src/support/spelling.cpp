#include "support/spelling.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Removes a number from the front of `text`.
template <typename T>
std::optional<T> take_number(std::string_view& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{}) return std::nullopt;
  text = {end, text.end()};
  return value;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t k = 1; k < row.size(); ++k) {
      const std::size_t replaced = diagonal + (letter == b[k - 1] ? 0 : 1);
      diagonal = std::exchange(row[k], std::min({replaced, row[k] + 1, row[k - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::int64_t parse_integer(const std::string& text, const std::string& where, std::int64_t least, std::int64_t most) {
  std::string_view rest = text;
  const auto value = take_number<std::int64_t>(rest);
  if (value && rest.empty() && *value >= least && *value <= most) return *value;
  throw InputError({where, concat("'", text, "' is not a whole number from ", least, " to ", most)});
}

double parse_amount(const std::string& text, const std::string& where) {
  std::string_view rest = text;
  const auto value = take_number<double>(rest);
  if (value && rest.empty() && std::isfinite(*value) && *value >= 0) return *value;
  throw InputError({where, concat("'", text, "' is not a number of zero or more"), "write it as 0.001 or 1e-3"});
}

Seconds parse_duration(const std::string& text, const std::string& where) {
  static const std::map<std::string_view, double> kUnits{{"ms", 1e-3}, {"s", 1},    {"sec", 1},  {"m", 60},
                                                         {"min", 60},  {"h", 3600}, {"d", 86400}};
  std::string compact = text;
  std::erase(compact, ' ');
  // Only a number that stands alone may go without a unit: "1h30" is unlikely to mean 30 seconds.
  if (text.find_first_not_of("0123456789.") == std::string::npos) compact += 's';

  Seconds total{0};
  for (std::string_view rest = compact; !rest.empty();) {
    const auto amount = take_number<double>(rest);
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789"));
    if (!amount || !(*amount >= 0) || !kUnits.contains(unit)) {
      throw InputError({where, concat("'", text, "' is not a duration"), "write it as 500ms, 90s, 10m or 1h30m"});
    }
    total += Seconds(*amount * kUnits.at(unit));
    rest.remove_prefix(unit.size());
  }
  if (total <= Seconds(0) || total > std::chrono::years(1)) {
    throw InputError({where, concat("'", text, "' must be more than zero and at most a year")});
  }
  return total;
}

std::vector<std::string> words_in(const std::vector<std::string>& lists) {
  std::vector<std::string> words;
  for (std::string list : lists) {
    std::ranges::replace(list, ',', ' ');
    for (const auto word : std::views::split(list, ' ')) {
      if (!word.empty()) words.emplace_back(std::string_view(word));
    }
  }
  return words;
}

std::optional<std::string> likely_meant(const std::string& word, const std::vector<std::string>& choices) {
  const auto distance = [&](const std::string& choice) {
    return word.size() > 3 && choice.starts_with(word) ? 1 : edit_distance(word, choice);
  };
  const auto best = std::ranges::min_element(choices, {}, distance);
  if (best == choices.end() || distance(*best) > std::min<std::size_t>(2, word.size() / 2)) return std::nullopt;
  return *best;
}

}  // namespace tilewright
