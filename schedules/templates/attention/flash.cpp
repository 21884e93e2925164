// Attention with a running softmax (Dao and others' FlashAttention), so that its memory is linear in the length:
//
//   for each work item, a block of rows that share their keys:
//     for each block of keys that any of the rows may see:
//       transpose the keys
//       for each tile of rows that sees one: scores, their new peaks, and the weighted values, rescaled to those
//
// With few rows, work items also split the keys, and a second phase joins their results.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "ir/algebra.h"
#include "ir/approximations.h"
#include "schedules/templates/attention/pattern.h"
#include "schedules/templates/template.h"
#include "schedules/templates/writer.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr const Decision& kTileRows = decision::kRows;
constexpr const Decision& kTileVectors = decision::kVectors;
constexpr const char* kBlockRows = "block.rows";
constexpr const char* kBlockVectors = "block.vectors";  // Of keys.
constexpr const char* kKeyParts = "parts.keys";
constexpr const Decision& kPrefetch = decision::kPrefetch;

// The forms keep whole rows of scores. That is faster for fewer keys than this, but takes memory for their square.
constexpr std::int64_t kManyKeys = 1024;

using Pattern = AttentionPattern;
using Tile = std::vector<Exprs>;  // By row, and then by vector.

class FlashKernel {
 public:
  FlashKernel(const Context& context, const Pattern& pattern, const Schedule& schedule)
      : context_(context), pattern_(pattern), schedule_(schedule) {}

  Kernel write() && {
    const Expr batches = product(extents_of(pattern_.batch));
    const Expr blocks = ceil_div(row_count_, most_rows_);
    const int partials =
        is_split_ ? out_.add_buffer(BufferRole::kTemporary, DType::kFloat32, batches * row_count_ * parts_ * record_)
                  : 0;
    out_.run(batches * blocks * parts_, [&](const Expr& item) {
      const Expr part = out_.index("part", floor_mod(item, parts_), parts_);
      const Expr batch = out_.index("batch", floor_div(item, parts_ * blocks), batches);
      // Later queries see more keys, and long items should come first.
      const Expr block = out_.index("block", blocks - 1 - floor_mod(floor_div(item, parts_), blocks), blocks);
      batch_ = named_digits(batch, pattern_.batch);
      first_row_ = block * most_rows_;
      count_ = out_.index("rows", min(most_rows_, row_count_ - first_row_), most_rows_ + 1);
      attend(part);
      out_.loop("row", 0, count_, most_rows_, [&](const Expr& row) {
        const Expr total = out_.let("total", across_lanes(Reducer::kSum, out_.at(totals_, row * lanes_ + lane_)));
        const auto weighted = [&](const Expr& at) { return out_.at(weighted_, row * features_ + at); };
        if (!is_split_) return finish_row(at_row(row), out_.at(peaks_, row), total, weighted);
        const Expr record = ((batch * row_count_ + first_row_ + row) * parts_ + part) * record_;
        out_.for_vectors(features_, lanes_,
                         [&](const Expr& at, const Expr&) { out_.store(partials, record + at, weighted(at)); });
        out_.store(partials, record + features_, out_.at(peaks_, row));
        out_.store(partials, record + features_ + 1, total);
      });
    });
    if (is_split_) join_parts(partials, batches * row_count_);
    return std::move(out_).finish();
  }

 private:
  int scratch(std::int64_t elements, DType type = DType::kFloat32) {
    return out_.add_buffer(BufferRole::kScratch, type, elements);
  }

  Bindings named_digits(const Expr& position, const Exprs& axes) {
    Bindings digits = digits_of(position, axes);
    for (const Expr& each : axes) digits[each->name] = out_.index(each->name, digits[each->name], extent_of(each));
    return digits;
  }

  // The last tile repeats the last row.
  Bindings at_row(const Expr& row) {
    Bindings at = named_digits(out_.index("row", first_row_ + min(row, count_ - 1), row_count_), pattern_.rows);
    at.insert_range(batch_);
    return at;
  }

  static Expr with(const Expr& formula, Bindings at, const Bindings& more) {
    at.insert_range(more);
    return substitute(formula, at);
  }

  void attend(const Expr& part) {
    const Expr tiles = out_.index("tiles", ceil_div(count_, height_), most_rows_ / height_ + 1);
    const Expr begin = out_.let("begin", key_count_);
    const Expr end = out_.let("end", 0);
    out_.loop("row", 0, tiles * height_, most_rows_, [&](const Expr& row) {
      start_row(row);
      out_.set(begin, min(begin, out_.at(begins_, row)));
      out_.set(end, max(end, out_.at(ends_, row)));
    });
    const Expr blocks = out_.let("blocks", ceil_div(max(end - begin, 0), block_));
    const auto boundary = [&](const Expr& number) { return floor_div(blocks * number, parts_); };
    out_.loop("block", boundary(part), boundary(part + 1), key_count_, [&](const Expr& block) {
      first_key_ = out_.index("first_key", begin + block * block_, key_count_);
      const Expr reach = find_reaches(tiles);
      out_.when(0 < reach, [&] {
        transpose_keys(reach);
        out_.loop("tile", 0, tiles, most_rows_ / height_, [&](const Expr& tile) {
          const Expr own_reach = out_.index("reach", out_.at(reaches_, tile), block_ + 1);
          out_.when(0 < own_reach, [&] {
            multiply_keys(tile * height_);
            out_.loop("row", height_, [&](const Expr& row) { update_softmax(tile * height_ + row, row); });
            add_values(tile * height_, own_reach);
          });
        });
      });
    });
  }

  void start_row(const Expr& row) {
    const Bindings at = at_row(row);
    out_.for_vectors(extent_of(pattern_.depth), lanes_, [&](const Expr& depth, const Expr& exists) {
      out_.store(queries_, row * depth_ + depth,
                 out_.evaluated(with(pattern_.queries, at, {{pattern_.depth->name, depth}}), exists));
    });
    out_.for_vectors(features_, lanes_,
                     [&](const Expr& feature, const Expr&) { out_.store(weighted_, row * features_ + feature, 0.0F); });
    out_.store(totals_, row * lanes_ + lane_, 0.0F);
    out_.store(peaks_, row, out_.evaluated(substitute(pattern_.floor, at)));
    out_.store(begins_, row, out_.evaluated(substitute(pattern_.visible.begin, at)));
    out_.store(ends_, row, out_.evaluated(substitute(pattern_.visible.end, at)));
  }

  // The part of the block of keys that a row may see.
  struct Span {
    Expr begin;
    Expr end;
  };

  Span span_of(const Expr& row) {
    const auto within_block = [&](int buffer) {
      return out_.let("bound", cast(DType::kInt32, clamp(out_.at(buffer, row) - first_key_, 0, block_)));
    };
    return {pattern_.visible.begin.is(0) ? Expr::integer(DType::kInt32, 0) : within_block(begins_),
            within_block(ends_)};
  }

  // A formula of a row and a vector of the block's keys, or `otherwise` for those outside the span.
  Expr for_keys(const Expr& formula, const Bindings& at, std::int64_t vector, const Span& span, const Expr& otherwise) {
    const Expr place = vector * lanes_ + lane_;
    const Expr narrow = cast(DType::kInt32, place);
    const Expr is_inside = (span.begin.is(0) ? Expr(true) : span.begin <= narrow) && narrow < span.end;
    return out_.evaluated(select(is_inside, with(formula, at, {{pattern_.key->name, first_key_ + place}}), otherwise));
  }

  // For each tile, and for all of them: up to where in the block its rows see keys.
  Expr find_reaches(const Expr& tiles) {
    const Expr none = Expr::integer(DType::kInt32, 0);
    const Expr farthest = out_.let("farthest", none);
    out_.loop("tile", 0, tiles, most_rows_ / height_, [&](const Expr& tile) {
      const Expr reach = out_.let("reach", none);
      out_.loop("row", tile * height_, (tile + 1) * height_, most_rows_, [&](const Expr& row) {
        const Span span = span_of(row);
        Expr own = select(span.begin < span.end, span.end, none);
        if (!pattern_.may_count.is(1)) {
          const Bindings at = at_row(row);
          const Expr counts = replace(pattern_.may_count, Pattern::peak(), out_.let("peak", out_.at(peaks_, row)));
          own = none;
          for (std::int64_t vector = 0; vector < block_ / lanes_; ++vector) {
            const Expr after = cast(DType::kInt32, vector * lanes_ + lane_ + 1);
            own = max(own, select(for_keys(counts, at, vector, span, false), after, none));
          }
          own = across_lanes(Reducer::kMax, own);
        }
        out_.set(reach, max(reach, own));
      });
      out_.store(reaches_, tile, cast(DType::kInt64, reach));
      out_.set(farthest, max(farthest, reach));
    });
    return out_.index("reach", cast(DType::kInt64, farthest), block_ + 1);
  }

  // A vector of one key or value. Each load asks for the next block's too, which keeps memory evenly busy.
  Expr at_key(const Expr& vector, const Expr& key) {
    const Expr ahead = schedule_.get(kPrefetch) == 0 ? 0 : substitute(vector, {{pattern_.key->name, key + block_}});
    for (const Expr& load : collect(ahead, Op::kLoad)) {
      const Expr offset = out_.offset_of(load);
      if (!reads_memory(offset) && stride_along(offset, lane_) == 1)
        out_.prefetch(load->id(), substitute(offset, {{lane_->name, 0}}));
    }
    return substitute(vector, {{pattern_.key->name, key}});
  }

  // Keys past the reach repeat the last one, because a cache may hold anything there.
  void transpose_keys(const Expr& reach) {
    out_.loop("vector", block_ / lanes_, [&](const Expr& vector) {
      Exprs keys;
      for (std::int64_t k = 0; k < lanes_; ++k)
        keys.push_back(out_.index("key", first_key_ + min(vector * lanes_ + k, reach - 1), key_count_));
      out_.loop("depth", depth_ / lanes_, [&](const Expr& part) {
        const Expr depth = part * lanes_ + lane_;
        Exprs square;
        for (const Expr& key : keys) {
          const Expr row = with(pattern_.keys, batch_, {{pattern_.depth->name, depth}});
          square.push_back(
              out_.let("keys", out_.evaluated(at_key(row, key), depth < extent_of(pattern_.depth)), lanes_));
        }
        for (const auto& [k, column] : std::views::enumerate(transposed(square)))
          out_.store(keys_, (part * lanes_ + k) * block_ + vector * lanes_ + lane_, column);
      });
    });
  }

  // Each round interleaves the rows of the first half with those of the second.
  Exprs transposed(Exprs rows) {
    const int half = static_cast<int>(lanes_ / 2);
    for (int round = 1; round < lanes_; round *= 2) {
      Exprs next;
      for (int row = 0; row < lanes_; ++row) {
        std::vector<Lane> lanes;
        for (int k = 0; k < lanes_; ++k) lanes.push_back({rows[row / 2 + k % 2 * half], row % 2 * half + k / 2});
        next.push_back(out_.let("keys", shuffle(lanes), lanes_));
      }
      rows = std::move(next);
    }
    return rows;
  }

  using Element = std::function<Expr(std::int64_t row, std::int64_t vector)>;

  Tile start_tile(std::int64_t vectors, const Element& start) {
    Tile tile(height_);
    for (const auto& [row, vector] :
         std::views::cartesian_product(std::views::iota(0L, height_), std::views::iota(0L, vectors)))
      tile[row].push_back(out_.let("sum", start(row, vector), lanes_));
    return tile;
  }

  // Adds the outer product of a number for each row and some vectors.
  void add_to_tile(const Tile& tile, const std::function<Expr(std::int64_t row)>& number,
                   const std::function<Expr(std::int64_t vector)>& vector) {
    Exprs vectors;
    for (std::int64_t k = 0; k < std::ssize(tile[0]); ++k) vectors.push_back(out_.let("factor", vector(k), lanes_));
    for (const auto& [row, sums] : std::views::enumerate(tile)) {
      for (const auto& [sum, factor] : std::views::zip(sums, vectors)) out_.set(sum, sum + number(row) * factor);
    }
  }

  void store_tile(const Tile& tile, int buffer, const Element& offset) {
    for (const auto& [row, sums] : std::views::enumerate(tile)) {
      for (const auto& [vector, sum] : std::views::enumerate(sums)) out_.store(buffer, offset(row, vector), sum);
    }
  }

  // Calls `body` with the first vector and the width of each tile in a row of this many vectors.
  void for_tiles(std::int64_t vectors, const std::function<void(const Expr& first, std::int64_t width)>& body) {
    const std::int64_t width = schedule_.get(kTileVectors);
    out_.loop("columns", vectors / width, [&](const Expr& tile) { body(tile * width, width); });
    if (vectors % width != 0) body(vectors - vectors % width, vectors % width);
  }

  void multiply_keys(const Expr& first_row) {
    for_tiles(block_ / lanes_, [&](const Expr& first, std::int64_t width) {
      const auto place = [&](std::int64_t vector) { return (first + vector) * lanes_ + lane_; };
      const Tile tile = start_tile(width, [](auto, auto) { return 0.0F; });
      out_.loop("depth", extent_of(pattern_.depth), [&](const Expr& depth) {
        add_to_tile(
            tile, [&](auto row) { return out_.at(queries_, (first_row + row) * depth_ + depth); },
            [&](auto vector) { return out_.at(keys_, depth * block_ + place(vector)); });
      });
      store_tile(tile, scores_, [&](auto row, auto vector) { return row * block_ + place(vector); });
    });
  }

  // Replaces a row's products with exp(score - peak). A NaN need not reach the peak, since it reaches the total.
  void update_softmax(const Expr& row, const Expr& row_in_tile) {
    const auto larger = [](const Expr& a, const Expr& b) { return select(a < b, b, a); };
    const auto offset = [&](std::int64_t vector) { return row_in_tile * block_ + vector * lanes_ + lane_; };
    const Bindings at = at_row(row);
    const Span span = span_of(row);
    const Expr old_peak = out_.let("old_peak", out_.at(peaks_, row));
    Exprs scores;
    Expr peaks = old_peak;
    for (std::int64_t vector = 0; vector < block_ / lanes_; ++vector) {
      const Expr score =
          replace(pattern_.score, Pattern::product(), out_.let("product", out_.at(scores_, offset(vector)), lanes_));
      scores.push_back(out_.let("score", for_keys(score, at, vector, span, -INFINITY), lanes_));
      peaks = larger(peaks, scores.back());
    }
    const Expr peak = out_.let("peak", across_lanes(Reducer::kMax, peaks));
    const Expr decay = out_.let("decay", exp_up_to_zero(old_peak - peak));
    const Expr total = out_.let("total", out_.at(totals_, row * lanes_ + lane_) * decay, lanes_);
    for (const auto& [vector, score] : std::views::enumerate(scores)) {
      const Expr power = out_.let("power", exp_up_to_zero(score - peak), lanes_);
      out_.store(scores_, offset(vector), power);
      out_.set(total, total + power);
    }
    out_.store(totals_, row * lanes_ + lane_, total);
    out_.store(peaks_, row, peak);
    out_.store(decays_, row_in_tile, decay);
  }

  void add_values(const Expr& first_row, const Expr& reach) {
    for_tiles(features_ / lanes_, [&](const Expr& first, std::int64_t width) {
      const auto feature = [&](std::int64_t vector) { return (first + vector) * lanes_ + lane_; };
      const auto offset = [&](std::int64_t row, std::int64_t vector) {
        return (first_row + row) * features_ + feature(vector);
      };
      const Tile tile = start_tile(width, [&](auto row, auto vector) {
        return out_.at(weighted_, offset(row, vector)) * out_.at(decays_, row);
      });
      out_.loop("key", 0, reach, block_, [&](const Expr& key) {
        const auto value = [&](std::int64_t vector) {
          const Expr values = with(pattern_.values, batch_, {{pattern_.feature->name, feature(vector)}});
          return out_.evaluated(at_key(values, first_key_ + key), feature(vector) < extent_of(pattern_.feature));
        };
        add_to_tile(tile, [&](auto row) { return out_.at(scores_, row * block_ + key); }, value);
      });
      store_tile(tile, weighted_, offset);
    });
  }

  void finish_row(Bindings at, const Expr& peak, const Expr& total, const std::function<Expr(const Expr&)>& weighted) {
    const Expr result = replace(replace(pattern_.result, Pattern::peak(), peak), Pattern::total(), total);
    out_.for_vectors(extent_of(pattern_.feature), lanes_, [&](const Expr& feature, const Expr& exists) {
      at[pattern_.feature->name] = feature;
      out_.store_output(substitute(pattern_.output, at),
                        replace(substitute(result, at), Pattern::weighted(), weighted(feature)), exists);
    });
  }

  void join_parts(int partials, const Expr& all_rows) {
    constexpr std::int64_t kRowsInItem = 64;
    Exprs axes = pattern_.batch;
    axes.append_range(pattern_.rows);
    out_.run(ceil_div(all_rows, kRowsInItem), [&](const Expr& item) {
      out_.loop("row", item * kRowsInItem, min((item + 1) * kRowsInItem, all_rows), all_rows, [&](const Expr& row) {
        const auto of_part = [&](const Expr& part, const Expr& at) {
          return out_.at(partials, (row * parts_ + part) * record_ + at);
        };
        const Expr peak = out_.let("peak", of_part(0, features_));
        out_.loop("part", parts_, [&](const Expr& part) { out_.set(peak, max(peak, of_part(part, features_))); });
        const Expr total = out_.let("total", 0.0F);
        out_.for_vectors(features_, lanes_, [&](const Expr& at, const Expr&) { out_.store(weighted_, at, 0.0F); });
        out_.loop("part", parts_, [&](const Expr& part) {
          const Expr decay = out_.let("decay", exp_up_to_zero(of_part(part, features_) - peak));
          out_.for_vectors(features_, lanes_, [&](const Expr& at, const Expr&) {
            out_.store(weighted_, at, out_.at(weighted_, at) + of_part(part, at) * decay);
          });
          out_.set(total, total + of_part(part, features_ + 1) * decay);
        });
        finish_row(named_digits(row, axes), peak, total, [&](const Expr& at) { return out_.at(weighted_, at); });
      });
    });
  }

  const Context& context_;
  const Pattern& pattern_;
  const Schedule& schedule_;
  KernelWriter out_{context_};

  const std::int64_t lanes_ = context_.lanes_for(DType::kFloat32);
  const Expr lane_ = lane(static_cast<int>(lanes_));
  const std::int64_t depth_ = round_up(extent_of(pattern_.depth)->integer, lanes_);
  const std::int64_t features_ = round_up(extent_of(pattern_.feature)->integer, lanes_);
  const std::int64_t record_ = features_ + lanes_;  // A part's weighted values, peak and total.
  const Expr row_count_ = product(extents_of(pattern_.rows));
  const Expr key_count_ = extent_of(pattern_.key);
  const std::int64_t height_ = std::min(schedule_.get(kTileRows), row_count_->bounds.max);
  const std::int64_t most_rows_ = round_up(std::min(schedule_.get(kBlockRows), row_count_->bounds.max), height_);
  const std::int64_t block_ = schedule_.get(kBlockVectors) * lanes_;
  const Expr parts_ = clamp(ceil_div(key_count_, block_), 1, schedule_.get(kKeyParts));
  const bool is_split_ = !parts_.is(1);

  // For each row of the work item.
  const int queries_ = scratch(most_rows_ * depth_);
  const int weighted_ = scratch(most_rows_ * features_);
  const int totals_ = scratch(most_rows_ * lanes_);
  const int peaks_ = scratch(most_rows_);
  const int begins_ = scratch(most_rows_, DType::kInt64);
  const int ends_ = scratch(most_rows_, DType::kInt64);
  // For the block of keys.
  const int reaches_ = scratch(most_rows_ / height_, DType::kInt64);
  const int keys_ = scratch(depth_ * block_);
  const int scores_ = scratch(height_ * block_);
  const int decays_ = scratch(height_);

  Bindings batch_;
  Expr first_row_;
  Expr count_;
  Expr first_key_;
};

class FlashTemplate final : public KernelTemplate {
 public:
  FlashTemplate(const Context& context, Pattern pattern) : context_(context), pattern_(std::move(pattern)) {}

  std::string_view name() const override { return "flash"; }

  // The rows of a cache that lie past a sequence's end may hold anything, and only this kernel never reads them.
  Claim claim() const override {
    if (reads_memory(pattern_.visible.end)) return Claim::kSole;
    const bool skips_work = pattern_.shares_heads || !pattern_.visible.implied.empty();
    const bool is_long = context_.typical_count({pattern_.key}) >= kManyKeys;
    return skips_work || rows_ < kFewRows || is_long ? Claim::kPreferred : Claim::kRival;
  }

  std::vector<Knob> knobs() const override {
    return {{kTileRows, {1, 2, 3, 4, 5, 6, 7, 8, 12}},
            {kTileVectors, {1, 2, 3, 4, 6, 8}},
            {kBlockRows, {24, 48, 96, 192, 384}, rows_ > 24},
            {kBlockVectors, {2, 4, 6, 8, 12}},
            {kKeyParts, {1, 2, 3, 4, 6, 8, 12, 16}, items_of(192) < 4 * threads_},
            // A trial finds the keys in the CPU's caches, where a model does not.
            {kPrefetch, {0, 1}, false}};
  }

  Schedule default_schedule() const override {
    constexpr std::int64_t kTallest = 6;
    std::int64_t block = 192;
    while (block > 48 && items_of(block) < 4 * threads_) block /= 2;
    std::int64_t parts = 1;
    while (rows_ <= block && parts < 16 && items_of(block) * parts % threads_ != 0 &&
           items_of(block) * parts < 4 * threads_)
      parts *= 2;
    return {std::string(name()),
            {{kTileRows, ceil_div(rows_, ceil_div(rows_, kTallest))},
             {kTileVectors, context_.target.vector_registers >= 32 || rows_ <= 2 ? 4 : 2},
             {kBlockRows, block},
             {kBlockVectors, context_.target.vector_bytes >= 64 ? 4 : 8},
             {kKeyParts, parts},
             {kPrefetch, rows_ < kFewRows ? 1 : 0}}};
  }

  bool fits_registers(const Schedule& schedule) const override {
    return (schedule.get(kTileRows) + 1) * schedule.get(kTileVectors) + 1 <= context_.target.vector_registers;
  }

  std::map<std::string, double> features(const Schedule& schedule) const override {
    const auto knob = [&](const std::string& name) { return static_cast<double>(schedule.get(name)); };
    const double rows = std::min(knob(kTileRows), static_cast<double>(rows_));
    const auto items = static_cast<double>(items_of(schedule.get(kBlockRows)) * schedule.get(kKeyParts));
    return {{"tile.accumulators", rows * knob(kTileVectors) / context_.target.vector_registers},
            {"tile.loads_per_accumulator", 1 / rows + 1 / knob(kTileVectors)},
            {kTileVectors, knob(kTileVectors)},
            {"strip.tiles", knob(kBlockVectors) / knob(kTileVectors)},
            {"strip.chunks", knob(kKeyParts)},
            {"item.count_per_thread", items / static_cast<double>(threads_)},
            {"estimate.main_efficiency",
             static_cast<double>(rows_) / static_cast<double>(round_up(rows_, schedule.get(kTileRows)))},
            {"data.prefetched", knob(kPrefetch)}};
  }

  Kernel lower(const Schedule& schedule) const override { return FlashKernel(context_, pattern_, schedule).write(); }

 private:
  static constexpr std::int64_t kFewRows = 9;

  std::int64_t items_of(std::int64_t block) const {
    return context_.typical_count(pattern_.batch) * ceil_div(rows_, block);
  }

  const Context& context_;
  Pattern pattern_;
  std::int64_t rows_ = context_.typical_count(pattern_.rows);
  std::int64_t threads_ = context_.target.threads;
};

}  // namespace

std::unique_ptr<KernelTemplate> attention_template(const Context& context) {
  if (context.arithmetic().narrows_factors()) return nullptr;
  std::optional<Pattern> pattern = attention_in(*context.workload.task);
  return pattern ? std::make_unique<FlashTemplate>(context, *std::move(pattern)) : nullptr;
}

std::optional<Workload> as_long_attention(const Workload& workload, const CpuTarget& target) {
  const Context context(workload, target);
  if (workload.sizes.empty() || context.arithmetic().narrows_factors()) return std::nullopt;
  const std::optional<Pattern> pattern = attention_in(*workload.task);
  if (!pattern || FlashTemplate(context, *pattern).claim() != Claim::kRival) return std::nullopt;
  Workload longer = workload;
  for (auto [symbol, size] : std::views::zip(longer.task->sizes, longer.sizes)) {
    if (depends_on(extent_of(pattern->key), symbol)) size = 4 * kManyKeys;
  }
  return longer.sizes == workload.sizes ? std::nullopt : std::optional(longer);
}

}  // namespace tilewright
