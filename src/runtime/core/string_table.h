// Tensors hold strings as handles. Equal strings have equal handles, and the empty string's is zero.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/slots.h"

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
  // Its `digest_of`.
  std::uint64_t digest(StringHandle handle) const { return entries_[static_cast<std::size_t>(handle)].digest; }

  std::size_t size() const { return entries_.size(); }
  // Forgets all but the first `count` strings.
  void truncate(std::size_t count);

 private:
  struct Entry {
    std::uint64_t digest;
    std::string_view text;

    bool operator==(const Entry& other) const {
      return digest == other.digest && text.size() == other.text.size() &&
             (text.size() <= kLongestExactDigest || text == other.text);
    }
  };

  HashSlot& slot_of(const Entry& entry);

  std::deque<std::string> texts_;
  std::vector<Entry> entries_;
  std::vector<HashSlot> slots_ = empty_slots(1);
};

}  // namespace tilewright
