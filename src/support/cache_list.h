// A model's caches: the outputs that continue an input, as a decoder's present keys do its past ones.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tilewright {

struct Cache {
  std::size_t input = 0;  // This and the next are positions among the model's.
  std::size_t output = 0;
  int axis = 0;          // That of the sequence.
  bool appends = false;  // The present is longer than the past. Otherwise both have room for a whole sequence.
};

// A library's metadata has a line for each under this key, with the four numbers.
inline constexpr const char* kCachesKey = "tilewright.caches";

std::string caches_text(const std::vector<Cache>& caches);
std::vector<Cache> parse_caches(const std::string& text);

}  // namespace tilewright
