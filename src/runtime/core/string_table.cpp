#include "runtime/core/string_table.h"

namespace tilewright {

StringHandle StringTable::intern(std::string_view text) {
  if (const auto known = handles_.find(text); known != handles_.end()) return known->second;
  const auto handle = static_cast<StringHandle>(texts_.size());
  handles_.emplace(texts_.emplace_back(text), handle);
  return handle;
}

void StringTable::truncate(std::size_t count) {
  for (; texts_.size() > count; texts_.pop_back()) handles_.erase(texts_.back());
}

}  // namespace tilewright
