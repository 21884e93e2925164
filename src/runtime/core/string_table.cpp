#include "runtime/core/string_table.h"

#include <utility>

namespace tilewright {

HashSlot& StringTable::slot_of(const Entry& entry) {
  return find_slot(slots_, entry.digest, [&](HashSlot handle) { return entries_[handle] == entry; });
}

StringHandle StringTable::intern(std::string_view text) {
  const std::uint64_t digest = digest_of(text);
  HashSlot* slot = &slot_of({digest, text});
  if (*slot != kEmptySlot) return *slot;
  if (3 * size() >= slots_.size()) {
    slots_ = empty_slots(size());
    for (std::size_t old = 0; old < size(); ++old) slot_of(entries_[old]) = static_cast<HashSlot>(old);
    slot = &slot_of({digest, text});
  }
  entries_.reserve(slots_.size() / 2);  // So that nothing below leaves the lists unequal by throwing.
  entries_.push_back({digest, texts_.emplace_back(text)});
  return *slot = static_cast<HashSlot>(size() - 1);
}

// No earlier string's search passes the slot of the latest, so that can simply be emptied.
void StringTable::truncate(std::size_t count) {
  const auto is_latest = [&](HashSlot handle) { return std::cmp_equal(handle + 1, size()); };
  for (; size() > count; texts_.pop_back(), entries_.pop_back())
    find_slot(slots_, entries_.back().digest, is_latest) = kEmptySlot;
}

}  // namespace tilewright
