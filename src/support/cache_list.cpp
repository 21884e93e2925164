#include "support/cache_list.h"

#include <sstream>

#include "support/text.h"

namespace tilewright {

std::string caches_text(const std::vector<Cache>& caches) {
  std::string text;
  for (const auto& [input, output, axis, appends] : caches)
    text += concat(input, " ", output, " ", axis, " ", appends ? 1 : 0, "\n");
  return text;
}

std::vector<Cache> parse_caches(const std::string& text) {
  std::vector<Cache> caches;
  std::istringstream lines(text);
  for (Cache cache; lines >> cache.input >> cache.output >> cache.axis >> cache.appends;) caches.push_back(cache);
  return caches;
}

}  // namespace tilewright
