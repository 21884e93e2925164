#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "runtime/routines/ranking.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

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
