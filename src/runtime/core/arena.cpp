#include "runtime/core/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <ranges>
#include <utility>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The free parts of an arena that grows at its end.
class Gaps {
 public:
  std::int64_t arena_bytes() const { return end_; }

  std::int64_t take(std::int64_t bytes) {
    const auto gap = choose(bytes);
    const auto [begin, before] = *gap;
    gaps_.erase(gap);
    if (begin + bytes < before.end) gaps_[begin + bytes] = before;
    end_ = std::max(end_, begin + bytes);
    return begin;
  }

  void give_back(std::int64_t begin, std::int64_t bytes) {
    Gap freed{begin + bytes, ++clock_};
    if (const auto next = gaps_.extract(freed.end)) freed.end = next.mapped().end;
    const auto after = gaps_.lower_bound(begin);
    const bool joins_previous = after != gaps_.begin() && std::prev(after)->second.end == begin;
    gaps_[joins_previous ? std::prev(after)->first : begin] = freed;
  }

 private:
  struct Gap {
    std::int64_t end = 0;
    std::int64_t freed_at = 0;
  };
  using Map = std::map<std::int64_t, Gap>;

  // The most recently freed gap that is large enough, or else the one at the end of the arena.
  Map::iterator choose(std::int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second.end - gap->first < bytes) continue;
      if (best == gaps_.end() || gap->second.freed_at > best->second.freed_at) best = gap;
    }
    if (best != gaps_.end()) return best;
    if (gaps_.empty() || gaps_.rbegin()->second.end < end_) gaps_[end_] = {end_};
    return std::prev(gaps_.end());
  }

  Map gaps_;  // By where they begin.
  std::int64_t end_ = 0;
  std::int64_t clock_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const ArenaRequest> requests) {
  const auto padded = [&](std::size_t request) {
    return round_up(std::max<std::int64_t>(requests[request].bytes, 1), kCacheLineBytes);
  };
  using Ending = std::pair<std::uint32_t, std::size_t>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  Gaps gaps;
  ArenaLayout layout;
  for (std::size_t request = 0; request < requests.size(); ++request) {
    const Lifetime lifetime = requests[request].lifetime;
    for (; !live.empty() && live.top().first < lifetime.first; live.pop()) {
      gaps.give_back(layout.offsets[live.top().second], padded(live.top().second));
    }
    layout.offsets.push_back(gaps.take(padded(request)));
    live.emplace(lifetime.last, request);
  }
  layout.bytes = gaps.arena_bytes();
  return layout;
}

Heap::Block* Heap::take(std::int64_t bytes) {
  const auto suits = [&](const Block* block) {
    return block->pages.size() >= bytes && block->pages.size() <= std::max(4 * bytes, kHugePageBytes);
  };
  Block* block = nullptr;
  if (const auto warmest = std::ranges::find_last_if(spare_, suits); !warmest.empty()) {
    block = warmest.front();
    spare_.erase(warmest.begin());
  } else {
    spare_.reserve(2 * blocks_.size() + 1);  // So that dropping cannot fail.
    // With room to spare, because sizes from data creep up from one iteration to the next.
    block = blocks_.emplace_back(std::make_unique<Block>(Pages(bytes + bytes / 4 + 1))).get();
  }
  block->holders = 1;
  block->used_in_this_run = true;
  return block;
}

void Heap::drop(Block* block) {
  if (block != nullptr && --block->holders == 0) spare_.push_back(block);
}

void Heap::end_run() {
  std::erase_if(blocks_, [](const auto& block) { return !block->used_in_this_run; });
  spare_.clear();
  // The oldest last, so that the next run meets them in the order in which they were made.
  for (const auto& block : std::views::reverse(blocks_)) {
    block->used_in_this_run = false;
    spare_.push_back(block.get());
  }
}

}  // namespace tilewright
