#include "compiler/cache/settings.h"

#include <charconv>
#include <cstdlib>

#include "support/error.h"

namespace tilewright {
namespace {

constexpr std::int64_t kDefaultLimit = 4'000'000'000;
constexpr const char* kLimitVariable = "TILEWRIGHT_CACHE_SIZE";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::int64_t parse_bytes(const std::string& text) {
  const std::map<std::string, double> units{{"", 1},     {"K", 1e3},  {"M", 1e6},  {"G", 1e9},  {"T", 1e12},
                                            {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}};
  double number = -1;
  const auto unit = units.find(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  const double bytes = unit != units.end() ? number * unit->second : -1;
  if (bytes >= 0 && bytes < 1e18) return static_cast<std::int64_t>(bytes);
  throw InputError(
      {kLimitVariable, concat("'", text, "' is not a size"), "write it as 500M or 10G, or 0 for no cache"});
}

}  // namespace

std::string cache_folder(const CacheOptions& options) {
  if (!options.folder.empty()) return options.folder;
  if (std::string own = variable("TILEWRIGHT_CACHE_DIR"); !own.empty()) return own;
  if (const std::string caches = variable("XDG_CACHE_HOME"); caches.starts_with('/'))
    return caches + "/tilewright/builds";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/tilewright/builds";
}

std::int64_t cache_limit(const CacheOptions& options) {
  if (options.most_bytes) return *options.most_bytes;
  const std::string text = variable(kLimitVariable);
  return text.empty() ? kDefaultLimit : parse_bytes(text);
}

}  // namespace tilewright
