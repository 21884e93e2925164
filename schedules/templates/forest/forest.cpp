// The schedules of a tree ensemble. One kernel serves every batch, with one set of decisions for a few rows and another
// for many.
#include <algorithm>
#include <cmath>

#include "runtime/os/memory.h"
#include "schedules/templates/forest/descent.h"
#include "schedules/templates/forest/kernel.h"
#include "schedules/templates/template.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr const char* kTileTrees = "tile.trees";
constexpr const char* kItemWalks = "item.walks";
constexpr const char* kSweep = "sweep";
constexpr const char* kBlockRows = "block.rows";
constexpr const char* kBlockTrees = "block.trees";
constexpr const char* kItems = "items";

const Choices kWalkers{2, 4, 6, 8, 10, 12, 16};
const Choices kItemWalkCounts{32, 64, 128, 256, 512, 1024, 2048, 4096};
const Choices kBlockRowCounts{32, 64, 128, 256, 512, 1024, 2048, 4096};
const Choices kBlockTreeCounts{1, 2, 4, 8, 16, 32, 64, 128, 256};

std::int64_t largest_up_to(std::int64_t limit, const Choices& choices) {
  return *std::prev(std::ranges::upper_bound(choices, std::max(limit, choices.front())));
}

class ForestTemplate final : public KernelTemplate {
 public:
  ForestTemplate(const Context& context, Forest forest) : context_(context), forest_(std::move(forest)) {}

  std::string_view name() const override { return "forest"; }

  // A trial says nothing of the decisions that its batch does not use, so those keep their defaults.
  std::vector<Knob> knobs() const override {
    const bool is_many = context_.typical(forest_.rows()) >= many_rows();
    return {{kTileTrees, kWalkers, !is_many},
            {kItemWalks, kItemWalkCounts},
            {kSweep, {0, 1}, is_many && may_sweep()},
            {decision::kRows, kWalkers, is_many},
            {decision::kVectors, {1, 2, 3, 4, 6, 8, 10, 12}, is_many && may_sweep()},
            {kBlockRows, kBlockRowCounts, is_many},
            {kBlockTrees, kBlockTreeCounts, is_many},
            {kItems, {1, 2, 4, 8, 16}, is_many},
            {decision::kPrefetch, {0, 1}, is_many}};
  }

  Schedule default_schedule() const override {
    constexpr double kCyclesWorthThread = 5000;
    const CpuTarget& target = context_.target;
    const bool sweeps = sweeping_pays();
    const bool trees_leave_cache = tree_bytes() * forest_.groups * forest_.trees > target.l2_bytes;
    // Large trees should be fetched once for many rows. Otherwise it is the rows that stay in the first cache.
    const std::int64_t row_cache = trees_leave_cache && !sweeps ? target.l2_bytes / 4 : target.l1_bytes / 2;
    return {std::string(name()),
            {{kTileTrees, 10},  // As many walkers as x86 has registers for.
             {kItemWalks, largest_up_to(std::llround(kCyclesWorthThread / cycles_to_walk()), kItemWalkCounts)},
             {kSweep, sweeps},
             {decision::kRows, 8},
             {decision::kVectors, kUsualVectors},
             {kBlockRows, largest_up_to(row_cache / row_bytes(), kBlockRowCounts)},
             {kBlockTrees, largest_up_to(target.l1_bytes / 4 / tree_bytes(), kBlockTreeCounts)},
             {kItems, 4},
             {decision::kPrefetch, trees_leave_cache && !sweeps}}};
  }

  std::map<std::string, double> features(const Schedule& schedule) const override {
    const ForestTiling tiling = tiling_of(schedule);
    const auto share = [](std::int64_t part, std::int64_t whole) {
      return static_cast<double>(part) / static_cast<double>(whole);
    };
    const CpuTarget& target = context_.target;
    return {{"tile.lanes", tiling.sweeps},
            {"tile.accumulators", share(tiling.tile_rows / (tiling.sweeps ? lanes_ : 1), target.vector_registers)},
            {"tile.unroll", tiling.tile_trees},
            {"strip.second_over_l1", share(tiling.block_trees * tree_bytes(), target.l1_bytes)},
            {"item.first_over_l2", share(tiling.block_tiles * tiling.tile_rows * row_bytes(), target.l2_bytes)},
            {"item.count_per_thread", schedule.get(kItems)},
            {"item.time", tiling.least_walks},
            {"weights.prefetched", tiling.prefetched_lines > 0}};
  }

  Kernel lower(const Schedule& schedule) const override {
    return forest_kernel(forest_, tiling_of(schedule), context_);
  }

 private:
  static constexpr std::int64_t kUsualVectors = 8;

  std::int64_t nodes_in_tree() const { return ceil_div(forest_.nodes, forest_.groups * forest_.trees); }
  std::int64_t tree_bytes() const { return nodes_in_tree() * 2 * bytes_of(forest_.word()); }
  std::int64_t row_bytes() const { return (forest_.keys() + forest_.outputs()) * bytes_of(forest_.word()); }

  // These two are estimates for one row and one tree. Trees are seldom balanced, and a walker waits for the others.
  double cycles_to_walk() const {
    const double steps = std::min(static_cast<double>(forest_.depth), 1.7 * std::log2(nodes_in_tree()));
    return 1.5 * steps + 4;
  }
  double cycles_to_sweep() const {
    const double transposed = static_cast<double>(forest_.keys()) / static_cast<double>(forest_.groups * forest_.trees);
    return (0.6 * static_cast<double>(nodes_in_tree()) + 4 * transposed + 4) / static_cast<double>(lanes_);
  }

  bool may_sweep() const {
    constexpr double kHopeless = 4;
    return Sweep::can_serve(forest_) && cycles_to_sweep() < kHopeless * cycles_to_walk();
  }
  bool sweeping_pays() const {
    return may_sweep() && cycles_to_sweep() < cycles_to_walk() &&
           kUsualVectors * lanes_ * row_bytes() <= context_.target.l2_bytes / 2;
  }

  // From here on, a whole tile of the default schedule costs less than the rows would one by one.
  std::int64_t many_rows() const {
    constexpr std::int64_t kLeast = 8;
    const double tile_cycles = static_cast<double>(kUsualVectors * lanes_) * cycles_to_sweep();
    return std::max<std::int64_t>(kLeast, sweeping_pays() ? std::llround(tile_cycles / cycles_to_walk()) : 0);
  }

  ForestTiling tiling_of(const Schedule& schedule) const {
    ForestTiling tiling{.many_rows = many_rows(),
                        .tile_trees = schedule.get(kTileTrees),
                        .least_walks = schedule.get(kItemWalks),
                        .sweeps = schedule.get(kSweep) != 0 && may_sweep(),
                        .block_trees = schedule.get(kBlockTrees),
                        .items = context_.target.threads == 1 ? 1 : schedule.get(kItems) * context_.target.threads};
    tiling.tile_rows = tiling.sweeps ? schedule.get(decision::kVectors) * lanes_ : schedule.get(decision::kRows);
    const std::int64_t block_rows = std::min(schedule.get(kBlockRows), 4 * context_.target.l2_bytes / row_bytes());
    tiling.block_tiles = std::max<std::int64_t>(block_rows / tiling.tile_rows, 1);
    if (schedule.get(decision::kPrefetch) != 0 && !tiling.sweeps)
      tiling.prefetched_lines = ceil_div(tiling.block_trees * tree_bytes(), kCacheLineBytes);
    return tiling;
  }

  const Context& context_;
  Forest forest_;
  std::int64_t lanes_ = context_.lanes_for(forest_.examples.element);
};

}  // namespace

std::unique_ptr<KernelTemplate> forest_template(const Context& context) {
  std::optional<Forest> forest = forest_in(*context.workload.task);
  return forest ? std::make_unique<ForestTemplate>(context, *std::move(forest)) : nullptr;
}

}  // namespace tilewright
