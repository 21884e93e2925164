#include "frontend/tensors/shapes.h"

#include <charconv>
#include <optional>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find_first_of(separators)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::optional<std::int64_t> parse_extent(std::string_view text) {
  const std::string digits(trimmed(text));
  std::int64_t extent = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), extent);
  if (error != std::errc{} || end != digits.data() + digits.size() || extent < 0) return std::nullopt;
  return extent;
}

// "1x3x8", "[1, 3, 8]" or "[]".
std::optional<Dims> parse_shape(std::string_view text) {
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
  if (is_bracketed) text = trimmed(text.substr(1, text.size() - 2));
  Dims dims;
  if (is_bracketed && text.empty()) return dims;
  for (const std::string_view part : split(text, is_bracketed ? "," : "xX")) {
    const std::optional<std::int64_t> extent = parse_extent(part);
    if (!extent) return std::nullopt;
    dims.push_back(*extent);
  }
  return dims;
}

// Takes one "name:shape" off the front. The name ends at the first colon after which a whole shape follows.
std::optional<std::pair<std::string, Dims>> take_named_shape(std::string_view& text) {
  for (std::size_t colon = text.find(':'); colon != std::string_view::npos; colon = text.find(':', colon + 1)) {
    const std::string_view rest = trimmed(text.substr(colon + 1));
    const std::size_t length =
        rest.starts_with('[') ? rest.find(']') + 1 : std::min(rest.find_first_of(" \t\r\n,"), rest.size());
    if (const std::optional<Dims> dims = parse_shape(rest.substr(0, length)); dims && colon > 0) {
      std::string name(trimmed(trimmed(text.substr(0, colon)), "'\""));
      text = trimmed(rest.substr(length), " \t\r\n,");
      return std::pair{std::move(name), *dims};
    }
    // A colon inside a name has no space between it and the next one.
    if (rest.substr(0, rest.find(':')).find_first_of(kBlanks) != std::string_view::npos) break;
  }
  return std::nullopt;
}

}  // namespace

NamedShapes parse_shapes(const std::vector<std::string>& texts, Term option) {
  NamedShapes shapes;
  for (const std::string& text : texts) {
    for (std::string_view rest = trimmed(text); !rest.empty();) {
      const auto named = take_named_shape(rest);
      if (!named) {
        throw InputError({option, concat("cannot read a name and a shape from '", rest, "'"),
                          "write NAME:1x3x224x224 or NAME:[1,3,224,224], with whole numbers"});
      }
      if (shapes.insert(*named).first->second != named->second) {
        throw InputError({option, concat("'", named->first, "' is given two different shapes")});
      }
    }
  }
  return shapes;
}

SizeValues parse_dims(const std::vector<std::string>& texts, Term option) {
  SizeValues sizes;
  for (const std::string& text : texts) {
    for (const std::string_view item : split(text, ",")) {
      const std::size_t equals = item.rfind('=');
      const std::string name(trimmed(item.substr(0, equals)));
      const auto value = equals == std::string_view::npos ? std::nullopt : parse_extent(item.substr(equals + 1));
      if (!value || name.empty()) {
        throw InputError({option, concat("cannot read a name and a size from '", item, "'"),
                          say("write NAME=SIZE, for example ", option, " batch=1")});
      }
      if (sizes.emplace(name, *value).first->second != *value) {
        throw InputError({option, concat("'", name, "' is given two different sizes")});
      }
    }
  }
  return sizes;
}

}  // namespace tilewright
