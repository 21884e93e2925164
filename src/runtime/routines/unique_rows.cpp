#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "runtime/routines/ranking.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// Equal for equal elements. Those of numbers are in order too.
std::vector<std::uint64_t> keys_of(const TensorView& x) {
  std::vector<std::uint64_t> keys(x.size());
  with_number_type(x.type == DType::kString ? DType::kUInt64 : x.type, [&]<typename T>(T) {
    std::ranges::transform(x.elements<T>(), keys.begin(), [](T element) { return sort_key(element); });
  });
  return keys;
}

struct Group {
  std::int64_t first_row = 0;
  std::int64_t count = 0;
};

}  // namespace

void unique_rows(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  if (!std::in_range<HashSlot>(x.dims[0])) refuse("it cannot tell ", x.dims[0], " rows apart; the limit is 2^31");
  const std::vector<std::uint64_t> keys = keys_of(x);
  const auto keys_in = [&, width = x.dims[1]](std::int64_t row) { return std::span(keys).subspan(row * width, width); };

  const auto inverse = call.outputs.allocate(1, x.dims.first(1)).elements<std::int64_t>();
  std::vector<Group> groups;
  std::vector<HashSlot> slots = empty_slots(inverse.size() / 2 + 1);
  for (std::int64_t row = 0; row < x.dims[0]; ++row) {
    std::uint64_t digest = 0;
    for (const std::uint64_t key : keys_in(row)) digest = digest * 0x100000001b3 + key;
    HashSlot& slot = find_slot(slots, digest, [&](HashSlot group) {
      return std::ranges::equal(keys_in(groups[group].first_row), keys_in(row));
    });
    if (slot == kEmptySlot) {
      slot = static_cast<HashSlot>(groups.size());
      groups.push_back({row});
    }
    ++groups[slot].count;
    inverse[row] = slot;
  }

  // Sorting by the first key alone is quick, and leaves little for whole rows to settle.
  const bool is_text = x.type == DType::kString;
  std::vector<Ranked> order;
  for (const Group& group : groups)
    order.push_back({is_text || x.dims[1] == 0 ? 0 : keys_in(group.first_row)[0], std::ssize(order)});
  const auto precedes = [&](std::uint64_t a, std::uint64_t b) {
    return is_text ? call.strings.text(static_cast<StringHandle>(a)) < call.strings.text(static_cast<StringHandle>(b))
                   : a < b;
  };
  if (call.options[0] != 0) {
    std::ranges::sort(order, [&](const Ranked& a, const Ranked& b) {
      if (a.key != b.key) return a.key < b.key;
      return std::ranges::lexicographical_compare(keys_in(groups[a.index].first_row),
                                                  keys_in(groups[b.index].first_row), precedes);
    });
  }

  const std::array<std::int64_t, 1> count{std::ssize(groups)};
  const auto firsts = call.outputs.allocate(0, count).elements<std::int64_t>();
  const auto counts = call.outputs.allocate(2, count).elements<std::int64_t>();
  std::vector<std::int64_t> ranks(groups.size());
  for (std::int64_t rank = 0; rank < count[0]; ++rank) {
    firsts[rank] = groups[order[rank].index].first_row;
    counts[rank] = groups[order[rank].index].count;
    ranks[order[rank].index] = rank;
  }
  for (std::int64_t& group : inverse) group = ranks[group];
}

}  // namespace tilewright::routines
