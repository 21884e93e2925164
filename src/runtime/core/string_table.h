// Tensors hold strings as handles. Equal strings have equal handles, and the empty string's is zero.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tilewright {

// Handles count up from zero in the order of interning.
using StringHandle = std::int64_t;

class StringTable {
 public:
  StringTable() { intern({}); }
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  StringHandle intern(std::string_view text);
  // Stays valid while more strings are interned.
  const std::string& text(StringHandle handle) const { return texts_[static_cast<std::size_t>(handle)]; }

  std::size_t size() const { return texts_.size(); }
  // Forgets all but the first `count` strings.
  void truncate(std::size_t count);

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, StringHandle> handles_;
};

}  // namespace tilewright
