// Routines that choose some of a tensor's elements.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// Unsigned integers in the order of the numbers, so that one sort serves every type.
template <typename T>
std::uint64_t sort_key(T number) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return std::numeric_limits<std::uint64_t>::max();
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(number) + 0.0);  // Makes -0 equal to 0.
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<std::uint64_t>(number) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

struct Ranked {
  std::uint64_t key;
  std::int64_t index;
  bool operator<(const Ranked& other) const { return key != other.key ? key < other.key : index < other.index; }
};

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

std::vector<std::uint64_t> sort_keys(const TensorView& x, const StringTable& strings) {
  std::vector<std::uint64_t> keys(x.size());
  if (x.type != DType::kString) {
    with_number_type(x.type,
                     [&]<typename T>(T) { std::ranges::transform(x.elements<T>(), keys.begin(), sort_key<T>); });
    return keys;
  }
  const auto handles = x.elements<StringHandle>();
  const auto text = [&](StringHandle handle) -> const std::string& { return strings.text(handle); };
  std::vector<StringHandle> sorted(handles.begin(), handles.end());
  std::ranges::sort(sorted, {}, text);
  std::ranges::transform(handles, keys.begin(), [&](StringHandle handle) {
    return std::ranges::lower_bound(sorted, text(handle), {}, text) - sorted.begin();
  });
  return keys;
}

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

Box box_at(const float* v, bool is_centred) {
  if (is_centred) return {v[1] - v[3] / 2, v[0] - v[2] / 2, v[1] + v[3] / 2, v[0] + v[2] / 2};
  return {std::min(v[0], v[2]), std::min(v[1], v[3]), std::max(v[0], v[2]), std::max(v[1], v[3])};
}

// The boxes chosen so far, four to a vector.
class ChosenBoxes {
 public:
  std::int64_t size() const { return size_; }

  void add(const Box& box) {
    const std::int64_t lane = size_++ % kLanes;
    if (lane == 0) groups_.emplace_back();  // Its unused lanes hold empty boxes, which overlap nothing.
    Group& group = groups_.back();
    group.top[lane] = box.top;
    group.left[lane] = box.left;
    group.bottom[lane] = box.bottom;
    group.right[lane] = box.right;
    group.area[lane] = box.area();
  }

  // Whether the intersection over the union with any of them is above the limit.
  bool overlap(const Box& box, float limit) const {
    const auto lesser = [](Lanes a, float b) { return a < b ? a : b; };
    const auto greater = [](Lanes a, float b) { return a > b ? a : b; };
    const float area = box.area();
    return std::ranges::any_of(groups_, [&](const Group& group) {
      const Lanes shared = greater(lesser(group.bottom, box.bottom) - greater(group.top, box.top), 0) *
                           greater(lesser(group.right, box.right) - greater(group.left, box.left), 0);
      const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(shared / (group.area + area - shared) > limit);
      return (halves[0] | halves[1]) != 0;
    });
  }

 private:
  static constexpr int kLanes = 4;
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

  struct Group {
    Lanes top, left, bottom, right, area;
  };

  std::vector<Group> groups_;
  std::int64_t size_ = 0;
};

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

void unique_rows(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const std::vector<std::uint64_t> keys = sort_keys(x, call.strings);
  const auto precedes = [&, width = x.dims[1]](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * width, width),
                                                std::span(keys).subspan(b * width, width));
  };
  std::vector<std::int64_t> order(x.dims[0]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, precedes);

  std::vector<std::span<const std::int64_t>> groups;
  for (auto first = order.begin(); first != order.end(); first += std::ssize(groups.back())) {
    groups.emplace_back(first,
                        std::find_if(first, order.end(), [&](std::int64_t row) { return precedes(*first, row); }));
  }
  if (call.options[0] == 0) std::ranges::sort(groups, {}, [](const auto& group) { return group.front(); });

  const std::array<std::int64_t, 1> count{std::ssize(groups)};
  const auto firsts = call.outputs.allocate(0, count).elements<std::int64_t>();
  const auto inverse = call.outputs.allocate(1, x.dims.first(1)).elements<std::int64_t>();
  const auto counts = call.outputs.allocate(2, count).elements<std::int64_t>();
  for (std::int64_t group = 0; group < count[0]; ++group) {
    firsts[group] = groups[group].front();
    counts[group] = std::ssize(groups[group]);
    for (const std::int64_t row : groups[group]) inverse[row] = group;
  }
}

void non_zero(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto flags = x.elements<std::uint8_t>();
  const std::int64_t rank = std::ssize(x.dims);
  const std::int64_t count = std::ranges::count_if(flags, [](std::uint8_t flag) { return flag != 0; });
  const auto places = call.outputs.allocate(0, std::array{rank, count}).elements<std::int64_t>();
  if (places.empty()) return;
  // Without a branch to mispredict: each position is written, and only one that counts is kept.
  for (std::int64_t position = 0, found = 0; found < count; ++position) {
    places[found] = position;
    found += flags[position] != 0 ? 1 : 0;
  }
  for (std::int64_t axis = rank - 1; axis > 0; --axis) {
    for (std::int64_t found = 0; found < count; ++found) {
      places[axis * count + found] = places[found] % x.dims[axis];
      places[found] /= x.dims[axis];
    }
  }
}

void non_max_suppression(const RoutineCall& call) {
  const TensorView& scores = call.inputs[1];
  const std::int64_t most = call.inputs[2].elements<std::int64_t>()[0];
  const float most_overlap = call.inputs[3].elements<float>()[0];
  const float least_score = call.inputs[4].elements<float>()[0];
  if (!(most_overlap >= 0 && most_overlap <= 1)) refuse("iou_threshold must lie between 0 and 1");
  const std::int64_t classes = scores.dims[1];
  const std::int64_t boxes = scores.dims[2];

  std::vector<std::array<std::int64_t, 3>> result;
  std::vector<Ranked> candidates;
  for (std::int64_t list = 0; list < scores.dims[0] * classes; ++list) {
    candidates.clear();
    for (std::int64_t index = 0; const float score : scores.elements<float>().subspan(list * boxes, boxes)) {
      if (call.options[1] == 0 || score > least_score) candidates.push_back({~sort_key(score), index});
      ++index;
    }
    const float* corners = call.inputs[0].elements<float>().data() + list / classes * boxes * 4;
    ChosenBoxes chosen;
    // Few candidates may be needed, so they are sorted in batches that grow.
    auto sorted_end = candidates.begin();
    for (auto next = candidates.begin(); next != candidates.end() && chosen.size() < most; ++next) {
      if (next == sorted_end) {
        sorted_end += std::min(candidates.end() - next, 2 * std::min(most, boxes) + 3 * (next - candidates.begin()));
        std::nth_element(next, sorted_end, candidates.end());
        std::sort(next, sorted_end);
      }
      const Box box = box_at(corners + next->index * 4, call.options[0] != 0);
      if (chosen.overlap(box, most_overlap)) continue;
      chosen.add(box);
      result.push_back({list / classes, list % classes, next->index});
    }
  }
  const TensorView output = call.outputs.allocate(0, std::array<std::int64_t, 2>{std::ssize(result), 3});
  std::ranges::copy(std::as_bytes(std::span(result)), output.data);
}

}  // namespace tilewright::routines
