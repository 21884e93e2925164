#include <algorithm>
#include <array>
#include <limits>

#include "runtime/routines/ranking.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// Leaves the k first of a row at the front of `room`, in order. Whenever the room is full it is cut down to those,
// and the last of them then turns away most later elements with one comparison.
template <typename KeyAt>
void rank_first(std::int64_t length, std::int64_t k, std::span<Ranked> room, const KeyAt& key_at) {
  const auto cut = [&](std::size_t held) { std::nth_element(room.data(), &room[k - 1], room.data() + held); };
  std::size_t held = 0;
  std::uint64_t bar = std::numeric_limits<std::uint64_t>::max();
  for (std::int64_t index = 0; index < length; ++index) {
    const std::uint64_t key = key_at(index);
    if (key > bar) continue;
    if (held == room.size()) {
      cut(held);
      held = k;
      bar = room[k - 1].key;
    }
    room[held++] = {key, index};
  }
  cut(held);
  std::sort(room.data(), room.data() + k);
}

}  // namespace

void top_k(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto shape = call.inputs[1].elements<std::int64_t>();
  const AroundAxis around(x.dims, call.options[0]);
  const std::int64_t k = shape[call.options[0]];
  const std::uint64_t flip = call.options[1] != 0 ? ~std::uint64_t{0} : 0;
  const std::int64_t rows = k == 0 ? 0 : around.outer * around.inner;
  const std::int64_t room_size = std::min(around.length, 2 * k + 16);
  const TensorView values = call.outputs.allocate(0, shape);
  const auto indices = call.outputs.allocate(1, shape).elements<std::int64_t>();
  auto* rooms = reinterpret_cast<Ranked*>(call.outputs.allocate(2, std::array{2 * rows * room_size}).data);

  with_number_type(x.type, [&]<typename T>(T) {
    share_if_large(call.pool, rows, x.size(), [&](std::int64_t begin, std::int64_t end) {
      const std::span room(rooms + begin * room_size, room_size);
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t outer = row / around.inner * around.inner;
        const T* from = x.elements<T>().data() + outer * around.length + (row - outer);
        rank_first(around.length, k, room, [&](std::int64_t i) { return sort_key(from[i * around.inner]) ^ flip; });
        for (std::int64_t place = 0; place < k; ++place) {
          const std::int64_t to = outer * k + place * around.inner + (row - outer);
          indices[to] = room[place].index;
          reinterpret_cast<T*>(values.data)[to] = from[room[place].index * around.inner];
        }
      }
    });
  });
}

}  // namespace tilewright::routines
