#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

#include "runtime/routines/ranking.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// The first element from `start` on that could displace `bar`, which came earlier. A NaN always might.
template <typename T, typename IsBehind>
std::int64_t next_contender(std::span<const T> row, std::int64_t start, T bar, IsBehind is_behind) {
  constexpr std::int64_t kBlock = 32;
  for (; start + kBlock <= std::ssize(row); start += kBlock) {
    int behind = 0;  // Counting vectorises, where stopping early would not.
    for (std::int64_t i = 0; i < kBlock; ++i) behind += is_behind(row[start + i], bar) ? 1 : 0;
    if (behind < kBlock) break;
  }
  while (start < std::ssize(row) && is_behind(row[start], bar)) ++start;
  return start;
}

template <typename T>
struct Row {
  const T* first;
  std::int64_t length;
  std::int64_t stride;
  bool wants_largest;

  T operator[](std::int64_t index) const { return first[index * stride]; }
  std::uint64_t key(T number) const { return wants_largest ? ~sort_key(number) : sort_key(number); }

  std::int64_t skip(std::int64_t start, const Ranked& bar) const {
    if (stride != 1 || bar.index < 0) return start;
    const std::span row(first, length);
    return wants_largest ? next_contender(row, start, row[bar.index], std::less_equal{})
                         : next_contender(row, start, row[bar.index], std::greater_equal{});
  }
};

// Leaves the k first of a row at the front of `room`, in order. Whenever the room is full it is cut down to those,
// and the last of them then turns away most later elements, a block at a time.
template <typename T>
void rank_first(const Row<T>& row, std::int64_t k, std::span<Ranked> room) {
  std::size_t held = 0;
  const auto cut = [&] { std::nth_element(room.data(), &room[k - 1], room.data() + held); };
  Ranked bar{std::numeric_limits<std::uint64_t>::max(), -1};
  for (std::int64_t index = 0; index < row.length; index = row.skip(index + 1, bar)) {
    const std::uint64_t key = row.key(row[index]);
    if (key > bar.key) continue;
    if (held == room.size()) {
      cut();
      held = k;
      bar = room[k - 1];
    }
    room[held++] = {key, index};
  }
  if (std::cmp_greater(held, k)) cut();
  std::sort(room.data(), room.data() + k);
}

}  // namespace

void top_k(const RoutineCall& call) {
  constexpr std::int64_t kWorkOfSorting = 64;
  const TensorView& x = call.inputs[0];
  const auto shape = call.inputs[1].elements<std::int64_t>();
  const AroundAxis around(x.dims, call.options[0]);
  const std::int64_t k = shape[call.options[0]];
  const std::int64_t rows = k == 0 ? 0 : around.outer * around.inner;
  const std::int64_t room_size = std::min(around.length, 2 * k + 2);
  const TensorView values = call.outputs.allocate(0, shape);
  const auto indices = call.outputs.allocate(1, shape).elements<std::int64_t>();
  auto* rooms = reinterpret_cast<Ranked*>(call.outputs.allocate(2, std::array{2 * rows * room_size}).data);

  with_number_type(x.type, [&]<typename T>(T) {
    share_if_large(call.pool, rows, x.size() + values.size() * kWorkOfSorting,
                   [&](std::int64_t begin, std::int64_t end) {
                     const std::span room(rooms + begin * room_size, room_size);
                     for (std::int64_t number = begin; number < end; ++number) {
                       const std::int64_t outer = number / around.inner * around.inner;
                       const Row<T> row{x.elements<T>().data() + outer * around.length + (number - outer),
                                        around.length, around.inner, call.options[1] != 0};
                       rank_first(row, k, room);
                       for (std::int64_t place = 0; place < k; ++place) {
                         const std::int64_t to = outer * k + place * around.inner + (number - outer);
                         indices[to] = room[place].index;
                         reinterpret_cast<T*>(values.data)[to] = row[room[place].index];
                       }
                     }
                   });
  });
}

}  // namespace tilewright::routines
