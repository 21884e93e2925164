#include "schedules/templates/forest/kernel.h"

#include <numeric>
#include <ranges>

#include "runtime/os/memory.h"
#include "schedules/templates/forest/descent.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// One of the nearly equal parts of [0, count).
struct Part {
  Expr begin;
  Expr end;
};

class ForestWriter {
 public:
  ForestWriter(const Forest& forest, const ForestTiling& tiling, const Context& context)
      : forest_(forest), tiling_(tiling), context_(context), out_(context) {}

  Kernel write() && {
    const Expr is_few = rows_ < tiling_.many_rows;
    const Expr worthwhile = max(floor_div(rows_ * forest_.groups * forest_.trees, tiling_.least_walks), 1);
    const Expr few_parts = min(worthwhile, std::min<std::int64_t>(context_.target.threads, tiles_of_trees_));
    const Expr items = min(worthwhile, tiling_.items);
    const Expr blocks =
        max(ceil_div(tiles_, tiling_.block_tiles), clamp(ceil_div(items, forest_.trees), 1, max(tiles_, 1)));
    const Expr many_parts = clamp(ceil_div(items, blocks), 1, forest_.trees);
    const Expr parts = select(is_few, few_parts, many_parts);
    partial_ = out_.add_buffer(BufferRole::kTemporary, real_, parts * rows_ * forest_.outputs());

    if (!is_few.is(0)) {
      out_.run(select(is_few, few_parts, 0), [&](const Expr& part) { write_few_rows(part, few_parts); });
    }
    if (!is_few.is(1)) {
      if (tiling_.sweeps) sweep_.emplace(forest_, tiling_.tile_rows / lanes_, lanes_, out_);
      // Neighbouring items go to one thread, and have the same trees.
      out_.run(select(is_few, 0, blocks * many_parts), [&](const Expr& item) {
        const Expr part = out_.index("part", floor_div(item, blocks), many_parts);
        write_block(part_of(tiles_, floor_mod(item, blocks), blocks), part, part_of(forest_.trees, part, many_parts));
      });
    }
    write_join(parts);
    return std::move(out_).finish();
  }

 private:
  Part part_of(const Expr& count, const Expr& part, const Expr& parts) {
    return {out_.index("begin", floor_div(count * part, parts), count + 1),
            out_.index("end", floor_div(count * (part + 1), parts), count + 1)};
  }

  void write_few_rows(const Expr& part, const Expr& parts) {
    add_scratch(1);
    const Part tiles = part_of(tiles_of_trees_, part, parts);
    out_.loop("row", rows_, [&](const Expr& row) {
      write_keys_of_row(row, 0);
      clear_totals();
      out_.loop("group", forest_.groups, [&](const Expr& group) {
        const auto walk_trees = [&](const Expr& tile, std::int64_t count) {
          std::vector<Walker> walkers;
          while (std::ssize(walkers) < count)
            walkers.push_back({0, group * forest_.trees + tile * tiling_.tile_trees + walkers.size()});
          if (count > 0) add(walk(forest_, keys_, walkers, out_), total_of(group, 0));
        };
        const std::int64_t whole = forest_.trees / tiling_.tile_trees;
        if (whole > 0) {
          out_.loop("tile", tiles.begin, min(tiles.end, whole), whole,
                    [&](const Expr& tile) { walk_trees(tile, tiling_.tile_trees); });
        }
        out_.when(whole < tiles.end, [&] { walk_trees(whole, forest_.trees % tiling_.tile_trees); });
      });
      store_totals(0, part, row);
    });
  }

  // The last tile of the batch is filled up with copies of its last row.
  void write_block(const Part& tiles, const Expr& part, const Part& trees) {
    add_scratch(tiling_.block_tiles * tiling_.tile_rows);
    const Expr first_row = tiles.begin * tiling_.tile_rows;
    const Expr tile_count = out_.index("tiles", tiles.end - tiles.begin, tiling_.block_tiles + 1);
    const auto for_tiles = [&](const KernelWriter::LoopBody& body) {
      out_.loop("tile", 0, tile_count, tiling_.block_tiles, body);
    };
    for_tiles([&](const Expr& tile) { write_keys_of_tile(first_row, tile * tiling_.tile_rows); });
    clear_totals();
    out_.loop("group", forest_.groups, [&](const Expr& group) {
      out_.loop("block", 0, ceil_div(trees.end - trees.begin, tiling_.block_trees), forest_.trees,
                [&](const Expr& block) {
                  const Expr begin = out_.index("first", trees.begin + block * tiling_.block_trees, forest_.trees);
                  const Expr end = out_.index("next", min(begin + tiling_.block_trees, trees.end), forest_.trees + 1);
                  for_tiles([&](const Expr& tile) {
                    prefetch(group * forest_.trees + end, tile, tile_count);
                    out_.loop("tree", begin, end, forest_.trees, [&](const Expr& tree) {
                      sweep_ ? sweep_tile(group, tree, tile * tiling_.tile_rows)
                             : walk_tile(group, tree, tile * tiling_.tile_rows);
                    });
                  });
                });
    });
    out_.loop("row", 0, min(tile_count * tiling_.tile_rows, rows_ - first_row), block_rows_,
              [&](const Expr& row) { store_totals(row, part, first_row + row); });
  }

  // The tiles share this out. If they are few, they will visit little of a large tree, and fetch only its top.
  void prefetch(const Expr& tree, const Expr& tile, const Expr& tile_count) {
    constexpr std::int64_t kMostLinesForRow = 8;
    if (tiling_.prefetched_lines == 0) return;
    const std::int64_t most = kMostLinesForRow * tiling_.tile_rows;
    const Expr lines =
        out_.index("lines", min(ceil_div(tiling_.prefetched_lines, tile_count), min(4 * tile_count, most)), most + 1);
    const Expr root = cast(DType::kInt64, out_.at(Forest::kRoots, min(tree, forest_.groups * forest_.trees - 1)));
    out_.loop("line", tile * lines, (tile + 1) * lines, tiling_.block_tiles * most,
              [&](const Expr& line) { out_.prefetch(Forest::kNodes, 2 * root + line * words_in_line_); });
  }

  // Here and below, `first` counts rows from the start of the block.
  void walk_tile(const Expr& group, const Expr& tree, const Expr& first) {
    std::vector<Walker> walkers;
    for (std::int64_t k = 0; k < tiling_.tile_rows; ++k)
      walkers.push_back({(first + k) * forest_.keys(), group * forest_.trees + tree});
    const Exprs words = walk(forest_, keys_, walkers, out_);
    for (const auto [k, word] : std::views::enumerate(words)) add({word}, total_of(group, first + k));
  }

  void sweep_tile(const Expr& group, const Expr& tree, const Expr& first) {
    const Exprs words = sweep_->leaves(group * forest_.trees + tree, keys_, first * forest_.keys(), out_);
    if (forest_.values == 1) {
      for (const auto [k, word] : std::views::enumerate(words)) add({word}, total_of(group, first + rows_of_vector(k)));
      return;
    }
    const int found = out_.add_buffer(BufferRole::kScratch, forest_.word(), tiling_.tile_rows);
    for (const auto [k, word] : std::views::enumerate(words)) out_.store(found, rows_of_vector(k), word);
    out_.loop("row", tiling_.tile_rows,
              [&](const Expr& row) { add({out_.at(found, row)}, total_of(group, first + row)); });
  }

  Expr rows_of_vector(const Expr& vector) const { return vector * lanes_ + lane(static_cast<int>(lanes_)); }

  Expr feature_of(const Expr& row, const Expr& feature, const Expr& guard = true) const {
    return out_.evaluated(load(real_, Forest::kExamples, {row, feature}), guard);
  }

  void write_keys_of_row(const Expr& row, const Expr& start) {
    out_.for_vectors(forest_.features, lanes_, [&](const Expr& feature, const Expr& exists) {
      for (std::int64_t which = 0; which < forest_.keys_per_feature; ++which) {
        out_.store(keys_, start + which * forest_.features + feature,
                   forest_.key_of(feature_of(row, feature, exists), which), exists);
      }
    });
    out_.store(keys_, start + forest_.keys() - 1, Expr::integer(forest_.word(), 0));
  }

  void write_keys_of_tile(const Expr& first_row, const Expr& first) {
    if (!sweep_) {
      return out_.loop("row", tiling_.tile_rows, [&](const Expr& row) {
        write_keys_of_row(min(first_row + first + row, rows_ - 1), (first + row) * forest_.keys());
      });
    }
    out_.loop("vector", tiling_.tile_rows / lanes_, [&](const Expr& vector) {
      const Expr rows = first_row + first + rows_of_vector(vector);
      const auto write = [&](const Expr& from, const Expr& feature) {
        for (std::int64_t which = 0; which < forest_.keys_per_feature; ++which) {
          out_.store(keys_,
                     first * forest_.keys() + (which * forest_.features + feature) * tiling_.tile_rows +
                         rows_of_vector(vector),
                     sweep_->stored(forest_.key_of(feature_of(from, feature), which)));
        }
      };
      // Whole vectors of rows are transposed in registers, and the rest is gathered.
      const Expr is_whole = first_row + first + (vector + 1) * lanes_ <= rows_;
      const std::int64_t quads = forest_.features / kTransposedReads;
      out_.when(is_whole, [&] {
        out_.loop("quad", quads, [&](const Expr& quad) {
          for (int k = 0; k < kTransposedReads; ++k) write(rows, quad * kTransposedReads + k);
        });
      });
      out_.loop("feature", select(is_whole, quads * kTransposedReads, 0), forest_.features, forest_.features,
                [&](const Expr& feature) { write(min(rows, rows_ - 1), feature); });
    });
  }

  void add_scratch(std::int64_t rows) {
    block_rows_ = rows;
    keys_ = out_.add_buffer(BufferRole::kScratch, forest_.word(), rows * forest_.keys());
    totals_ = out_.add_buffer(BufferRole::kScratch, real_, total_count());
  }

  // Totals lie as [group, row, value].
  std::int64_t total_count() const { return round_up(forest_.groups * block_rows_ * padded_values_, lanes_); }
  Expr total_of(const Expr& group, const Expr& row) const { return (group * block_rows_ + row) * padded_values_; }

  void clear_totals() {
    out_.for_vectors(total_count(), lanes_, [&](const Expr& at, const Expr&) { out_.store(totals_, at, nothing_); });
  }

  void add(const Exprs& leaves, const Expr& total) {
    const auto add_values = [&](const Expr& at, const Expr& /*exists*/) {
      Expr sum = out_.at(totals_, total + at);
      for (const Expr& word : leaves) {
        const Expr value = forest_.values == 1
                               ? bitcast(real_, word)
                               : out_.at(Forest::kLeaves, cast(DType::kInt64, word) * padded_values_ + at);
        sum = combine(forest_.reducer, sum, value);
      }
      out_.store(totals_, total + at, sum);
    };
    forest_.values == 1 ? add_values(0, true) : out_.for_vectors(padded_values_, value_lanes_, add_values);
  }

  void store_totals(const Expr& row_in_block, const Expr& part, const Expr& row) {
    out_.loop("group", forest_.groups, [&](const Expr& group) {
      const auto copy = [&](const Expr& at, const Expr& exists) {
        out_.store(partial_, (part * rows_ + row) * forest_.outputs() + group * forest_.values + at,
                   out_.at(totals_, total_of(group, row_in_block) + at), exists);
      };
      forest_.values == 1 ? copy(0, true) : out_.for_vectors(forest_.values, value_lanes_, copy);
    });
  }

  void write_join(const Expr& parts) {
    constexpr std::int64_t kElementsInItem = 1 << 14;
    const Expr elements = rows_ * forest_.outputs();
    out_.run(ceil_div(elements, kElementsInItem), [&](const Expr& item) {
      const Expr first = item * kElementsInItem;
      const Expr count = out_.index("count", min(elements - first, kElementsInItem), kElementsInItem + 1);
      out_.for_vectors(count, lanes_, [&](const Expr& at, const Expr& exists) {
        const Expr total = out_.let("total", nothing_, lanes_);
        out_.loop("part", parts, [&](const Expr& part) {
          out_.set(total, combine(forest_.reducer, total, out_.at(partial_, part * elements + first + at, exists)));
        });
        out_.store_output(unflatten_index(first + at, {rows_, forest_.outputs()}), total, exists);
      });
    });
  }

  const Forest& forest_;
  const ForestTiling& tiling_;
  const Context& context_;
  KernelWriter out_;

  DType real_ = forest_.examples.element;
  Expr rows_ = forest_.rows();
  Expr tiles_ = ceil_div(rows_, tiling_.tile_rows);
  Expr nothing_ = identity_of(forest_.reducer, real_);
  std::int64_t tiles_of_trees_ = ceil_div(forest_.trees, tiling_.tile_trees);
  std::int64_t lanes_ = context_.lanes_for(real_);
  std::int64_t padded_values_ = forest_.values == 1 ? 1 : forest_.leaf_table[1]->integer;
  std::int64_t value_lanes_ = std::gcd(padded_values_, lanes_);
  std::int64_t words_in_line_ = kCacheLineBytes / bytes_of(real_);

  std::optional<Sweep> sweep_;
  int partial_ = 0;
  // Of the phase that is being written.
  std::int64_t block_rows_ = 0;
  int keys_ = 0;
  int totals_ = 0;
};

}  // namespace

Kernel forest_kernel(const Forest& forest, const ForestTiling& tiling, const Context& context) {
  return ForestWriter(forest, tiling, context).write();
}

}  // namespace tilewright
