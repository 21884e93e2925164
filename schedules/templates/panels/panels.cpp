// The product of rows and packed weights. A slab of weights is decoded into registers once, and stays there while all
// the rows of a work item pass:
//
//   for each work item, a block of rows by a range of panels:
//     copy the rows, with their normalisation or activation
//     for each panel:
//       for each slab:  decode it; for each row: sums[row] += row . slab
//       store the sums, through the epilogue
//
// So one row costs only the stream of weights, and many rows hide the decoding.
#include <algorithm>
#include <ranges>

#include "runtime/os/memory.h"
#include "schedules/templates/panels/rows.h"
#include "schedules/templates/template.h"

namespace tilewright {
namespace {

constexpr const Decision& kTileRows = decision::kRows;        // Rows whose sums are interleaved, to hide latency.
constexpr const Decision& kTileVectors = decision::kVectors;  // This and the next are a slab's shape.
constexpr const char* kTileSteps = "tile.steps";              // A slab of bytes always has a whole group.
constexpr const char* kPartialSums = "sums.partial";          // A slab of floats sums from zero, and scales its total.
constexpr const char* kBlockRows = "block.rows";
constexpr const char* kItems = "items";              // The fewest for each thread.
constexpr const char* kPrefetch = "prefetch.ahead";  // In KiB.

using Tile = std::vector<Exprs>;  // By row or step, and then by vector.

class PanelKernel {
 public:
  PanelKernel(const Context& context, const PackedProduct& product, PanelFormat format, const Schedule& schedule)
      : context_(context), product_(product), format_(std::move(format)), schedule_(schedule) {}

  Kernel write() && {
    format_.pack(out_);
    // Blocks of even size, and as many as keep all threads busy to the end.
    const std::int64_t threads = context_.target.threads;
    const Expr fewest_blocks = ceil_div(row_count_, most_rows_);
    const Expr blocks = select(fewest_blocks < threads, fewest_blocks, ceil_div(fewest_blocks, threads) * threads);
    const Expr matrices = product_.has_experts() ? extent_of(product_.matrix) : 1;
    const Expr parts = min(ceil_div(items_worth_having(), max(blocks, 1)), format_.panels());
    out_.run(matrices * blocks * parts, [&](const Expr& item) {
      const Expr part = out_.index("part", floor_mod(item, parts), parts);
      const Expr block = out_.index("block", floor_mod(floor_div(item, parts), blocks), blocks);
      const Expr matrix = matrices.is(1) ? 0 : out_.index("matrix", floor_div(item, parts * blocks), matrices);
      const Expr stride = out_.index("stride", ceil_div(row_count_, blocks), most_rows_ + 1);
      first_row_ = out_.index("first_row", min(block * stride, row_count_), row_count_ + 1);
      count_ = out_.index("rows", min(stride, row_count_ - first_row_), most_rows_ + 1);
      if (product_.has_experts()) choose_rows_of(matrix);
      const auto boundary = [&](const Expr& number) {
        return out_.index("boundary", floor_div(number * format_.panels(), parts), format_.panels() + 1);
      };
      const Expr begin = boundary(part);
      const Expr end = boundary(part + 1);
      out_.when(0 < count_, [&] { write_item(matrix * format_.panels(), begin, end, stride); });
    });
    return std::move(out_).finish();
  }

 private:
  // Waking another thread costs as much as a few thousand products.
  Expr items_worth_having() const {
    constexpr std::int64_t kProductsInItem = 1 << 15;
    const Expr products = row_count_ * format_.positions() * format_.columns();
    return clamp(floor_div(products, kProductsInItem), 1, schedule_.get(kItems) * context_.target.threads);
  }

  void choose_rows_of(const Expr& matrix) {
    const int list = chosen_.emplace(out_.add_buffer(BufferRole::kScratch, DType::kInt64, most_rows_));
    const Expr found = out_.let("found", 0);
    out_.loop("row", 0, count_, most_rows_, [&](const Expr& row) {
      out_.when(eq(out_.evaluated(substitute(product_.choice, digits_of(first_row_ + row, row_axes_))), matrix), [&] {
        out_.store(list, found, first_row_ + row);
        out_.set(found, found + 1);
      });
    });
    count_ = out_.index("rows", found, most_rows_ + 1);
  }

  void for_each_row(const std::function<void(const Expr& row, const Bindings& at)>& body) {
    out_.loop("row", 0, count_, most_rows_, [&](const Expr& row) {
      const Expr own = chosen_ ? out_.index("chosen", out_.at(*chosen_, row), row_count_) : first_row_ + row;
      body(row, digits_of(own, row_axes_));
    });
  }

  void write_item(const Expr& first_panel, const Expr& begin, const Expr& end, const Expr& stride) {
    RowCopies rows(format_, context_, most_rows_, stride, out_);
    sums_ = out_.add_buffer(BufferRole::kScratch, DType::kFloat32, most_rows_ * format_.width());
    const std::int64_t ahead = schedule_.get(kPrefetch) << 10;
    const std::int64_t groups = format_.positions() / group_;
    // The first weights arrive while the rows are copied.
    const double group_bytes = format_.bytes() / static_cast<double>(format_.panels() * groups);
    out_.loop("group", std::min(static_cast<std::int64_t>(static_cast<double>(ahead) / group_bytes), groups),
              [&](const Expr& group) { format_.prefetch(first_panel + begin, group * group_, group_, 0, out_); });
    for_each_row(
        [&](const Expr& row, const Bindings& at) { rows.copy(substitute(product_.rows, at), product_.step, row); });

    out_.loop("panel", begin, end, format_.panels(), [&](const Expr& panel) {
      for_each_row([&](const Expr& row, const Bindings& at) { start_row(row, at, panel); });
      out_.loop("group", groups, [&](const Expr& group) {
        if (ahead > 0) format_.prefetch(first_panel + panel, group * group_, group_, ahead, out_);
        for (std::int64_t vector = 0; vector < kPanelVectors; vector += vectors_) {
          const Slab slab{rows, first_panel + panel, group, vector};
          instruction_ != nullptr ? multiply_bytes(slab) : multiply_floats(slab);
        }
      });
      for_each_row([&](const Expr& row, const Bindings& at) { finish_row(row, at, panel); });
    });
  }

  struct Slab {
    const RowCopies& rows;
    Expr panel;
    Expr group;
    std::int64_t first_vector = 0;
  };

  Expr columns_of(std::int64_t vector) const {
    return vector * format_.lanes() + lane(static_cast<int>(format_.lanes()));
  }
  Expr sum_at(const Expr& row, std::int64_t vector) const { return row * format_.width() + columns_of(vector); }

  // A register for each of the slab's vectors.
  Exprs registers(std::string_view name, const Slab& slab,
                  const std::function<Expr(const PanelFormat::Place&)>& value) {
    Exprs vectors;
    for (std::int64_t k = 0; k < vectors_; ++k) {
      const Expr each = value({out_, slab.panel, columns_of(slab.first_vector + k)});
      vectors.push_back(each.op() == Op::kConstant ? each : out_.let(name, each, format_.lanes()));
    }
    return vectors;
  }

  // Calls `update` with tiles of rows, and then with those that are left, one by one.
  void sweep(const std::function<void(const Exprs& rows)>& update) {
    const std::int64_t height = std::min(schedule_.get(kTileRows), most_rows_);
    const Expr tiles = floor_div(count_, height);
    out_.loop("tile", 0, tiles, most_rows_ / height, [&](const Expr& tile) {
      Exprs rows;
      for (std::int64_t row = 0; row < height; ++row) rows.push_back(tile * height + row);
      update(rows);
    });
    if (height > 1) out_.loop("row", tiles * height, count_, most_rows_, [&](const Expr& row) { update({row}); });
  }

  using Element = std::function<Expr(const Expr& row, std::int64_t vector, const Expr& so_far)>;

  Tile start_tile(const Exprs& rows, const Element& start) {
    Tile tile(rows.size());
    for (auto [row, sums] : std::views::zip(rows, tile)) {
      for (std::int64_t k = 0; k < vectors_; ++k) sums.push_back(out_.let("sum", start(row, k, 0), format_.lanes()));
    }
    return tile;
  }

  void update_tile(const Exprs& rows, const Tile& tile, const Element& next) {
    for (const auto& [row, sums] : std::views::zip(rows, tile)) {
      for (const auto& [k, sum] : std::views::enumerate(sums)) out_.set(sum, next(row, k, sum));
    }
  }

  void store_tile(const Exprs& rows, const Tile& tile, const Slab& slab, const Element& total) {
    for (const auto& [row, sums] : std::views::zip(rows, tile)) {
      for (const auto& [k, sum] : std::views::enumerate(sums))
        out_.store(sums_, sum_at(row, slab.first_vector + k), total(row, k, sum));
    }
  }

  Expr stored_sum(const Expr& row, const Slab& slab, std::int64_t vector) const {
    return out_.at(sums_, sum_at(row, slab.first_vector + vector));
  }

  void multiply_floats(const Slab& slab) {
    const bool is_partial = schedule_.get(kPartialSums) != 0;
    const std::int64_t steps = schedule_.get(kTileSteps);
    const Expr start = slab.group * group_;
    for (std::int64_t first = 0; first < group_; first += steps) {
      Tile weights;
      for (std::int64_t step = first; step < first + steps; ++step) {
        weights.push_back(registers("weights", slab, [&](const auto& place) {
          return format_.unscaled(place, start + step) * (is_partial ? 1.0F : format_.scale(place, start));
        }));
      }
      const Exprs scales =
          registers("scales", slab, [&](const auto& place) { return is_partial ? format_.scale(place, start) : 1.0F; });
      sweep([&](const Exprs& rows) {
        const auto term = [&](const Expr& row, std::int64_t step, std::int64_t k) {
          return slab.rows.number(slab.group, row, first + step) * weights[step][k];
        };
        const Tile tile = start_tile(rows, [&](const Expr& row, auto k, const Expr&) {
          return is_partial ? term(row, 0, k) : stored_sum(row, slab, k) + term(row, 0, k);
        });
        for (std::int64_t step = 1; step < steps; ++step)
          update_tile(rows, tile, [&](const Expr& row, auto k, const Expr& sum) { return sum + term(row, step, k); });
        store_tile(rows, tile, slab, [&](const Expr& row, auto k, const Expr& sum) {
          return is_partial ? stored_sum(row, slab, k) + sum * scales[k] : sum;
        });
      });
    }
  }

  // sum((code - zero) * byte) is sum(code * byte) - zero * sum(byte), which is exact in either type.
  void multiply_bytes(const Slab& slab) {
    const RowCopies& copies = slab.rows;
    const Dot& dot = instruction_->dot;
    const Expr start = slab.group * group_;
    Tile codes;
    for (std::int64_t position = 0; position < group_; position += dot.k) {
      codes.push_back(registers("codes", slab, [&](const auto& place) {
        const Expr word = format_.four_codes(place, start + position);
        return copies.centring() == 0 ? word : binary(Op::kXor, word, dot.word_of_128s());
      }));
    }
    const Exprs scales = registers("scales", slab, [&](const auto& place) { return format_.scale(place, start); });
    const Exprs offsets =
        registers("offsets", slab, [&](const auto& place) { return copies.centring() - format_.zero(place, start); });
    // An instruction that sums in 16 bits wants to see all its steps at once.
    const std::int64_t run = std::min<std::int64_t>(instruction_->longest_run, std::ssize(codes));
    sweep([&](const Exprs& rows) {
      const Tile tile = start_tile(rows, [&](const Expr& row, auto, const Expr&) {
        return copies.has_total_times_zero() ? copies.total(slab.group, row) : Expr::integer(dot.sum, 0);
      });
      for (std::int64_t first = 0; first < std::ssize(codes); first += run) {
        update_tile(rows, tile, [&](const Expr& row, auto k, Expr sum) {
          for (std::int64_t step = first; step < first + run; ++step) {
            const Expr bytes = copies.four_bytes(slab.group, row, step * dot.k);
            sum = sum + (instruction_->takes_lane ? dot(bytes, codes[step][k]) : dot(codes[step][k], bytes));
          }
          return sum;
        });
      }
      store_tile(rows, tile, slab, [&](const Expr& row, auto k, const Expr& sum) {
        Expr exact = cast(DType::kFloat32, sum);
        if (!copies.has_total_times_zero()) exact = exact + offsets[k] * copies.total(slab.group, row);
        return stored_sum(row, slab, k) + exact * (scales[k] * copies.step(slab.group, row));
      });
    });
  }

  // The outputs of a panel lie a row apart, which no hardware prefetcher follows.
  void start_row(const Expr& row, Bindings at, const Expr& panel) {
    for (std::int64_t vector = 0; vector < kPanelVectors; ++vector) out_.store(sums_, sum_at(row, vector), 0.0F);
    for (std::int64_t column = 0; column < format_.width(); column += kCacheLineBytes / bytes_of(DType::kFloat32)) {
      at[product_.column->name] = panel * format_.width() + column;
      out_.prefetch_output(substitute(axes_of(stage_.shape), at));
    }
  }

  void finish_row(const Expr& row, Bindings at, const Expr& panel) {
    for (std::int64_t vector = 0; vector < kPanelVectors; ++vector) {
      const Expr column = at[product_.column->name] = panel * format_.width() + columns_of(vector);
      const Expr total = out_.let("total", out_.at(sums_, sum_at(row, vector)), format_.lanes());
      out_.store_output(substitute(axes_of(stage_.shape), at),
                        substitute(replace(stage_.body, product_.reduction, total), at), column < format_.columns());
    }
  }

  const Context& context_;
  const PackedProduct& product_;
  PanelFormat format_;
  const Schedule& schedule_;
  const Stage& stage_ = context_.workload.task->stages.back();
  const Exprs row_axes_ = axes_but(stage_.shape, {product_.column});
  const Expr row_count_ = product(extents_of(row_axes_));
  const std::int64_t most_rows_ = std::min(schedule_.get(kBlockRows), row_count_->bounds.max);
  const std::int64_t vectors_ = schedule_.get(kTileVectors);
  const std::int64_t group_ = RowCopies::group_of(format_, context_);
  const Instruction* instruction_ = instruction_for(format_, context_);
  KernelWriter out_{context_};

  // Of the work item.
  Expr first_row_;
  Expr count_;
  std::optional<int> chosen_;  // The list of the rows that chose its matrix.
  int sums_ = 0;
};

class PanelsTemplate final : public KernelTemplate {
 public:
  PanelsTemplate(const Context& context, PackedProduct product) : context_(context), product_(std::move(product)) {}

  std::string_view name() const override { return "panels"; }

  std::vector<Knob> knobs() const override {
    return {{kTileRows, {1, 2, 3, 4, 5, 6, 8}},
            {kTileVectors, {1, 2}},
            {kTileSteps, {4, 8, 16}, !has_bytes_},
            {kPartialSums, {0, 1}, !has_bytes_},
            {kBlockRows, {12, 24, 48, 72, 96, 192, 384}, rows_ > 12},
            {kItems, {1, 2, 3, 4, 6, 8, 16, 32}},
            {kPrefetch, {0, 1, 2, 4, 8, 16}}};
  }

  Schedule default_schedule() const override {
    constexpr std::int64_t kFewRows = 4;
    constexpr double kBytesInItem = 1 << 19;
    const bool has_32_registers = context_.target.vector_registers >= 32;
    const bool is_streamed = rows_ <= kFewRows;
    const double items_by_bytes = format_.bytes() / kBytesInItem / context_.target.threads;
    return {std::string(name()),
            {{kTileRows, has_32_registers ? 4 : (has_bytes_ || is_streamed ? 2 : 3)},
             {kTileVectors, has_32_registers || !has_bytes_ ? 2 : 1},
             {kTileSteps, has_32_registers && is_streamed ? 8 : 4},
             {kPartialSums, is_streamed ? 1 : 0},
             {kBlockRows, product_.has_experts() ? 384 : (has_bytes_ ? 48 : 96)},
             {kItems, items_by_bytes >= 8 ? 8 : (is_streamed && items_by_bytes < 2 ? 1 : 2)},
             {kPrefetch, is_streamed ? 4 : 8}}};
  }

  bool fits_registers(const Schedule& schedule) const override {
    return registers_of(schedule) <= context_.target.vector_registers;
  }

  std::map<std::string, double> features(const Schedule& schedule) const override {
    const auto knob = [&](const std::string& name) { return static_cast<double>(schedule.get(name)); };
    const double registers = context_.target.vector_registers;
    const double row_bytes = static_cast<double>(format_.positions()) * (has_bytes_ ? 1.25 : 4);
    const double block = std::min(knob(kBlockRows), static_cast<double>(rows_));
    return {
        {"tile.registers", static_cast<double>(registers_of(schedule)) / registers},
        {"tile.accumulators", std::min(knob(kTileRows), block) * knob(kTileVectors) / registers},
        {kTileVectors, knob(kTileVectors)},
        {"tile.unroll", static_cast<double>(steps_of(schedule))},
        {"strip.chunks", knob(kPartialSums)},
        {"strip.tiles", block / knob(kTileRows)},
        {"item.count_per_thread", std::max(knob(kItems), static_cast<double>(rows_) / block / context_.target.threads)},
        {"item.first_over_l2", block * row_bytes / static_cast<double>(context_.target.l2_bytes)},
        {"weights.over_l2", format_.bytes() / static_cast<double>(context_.target.l2_bytes)},
        {"weights.prefetched", knob(kPrefetch)}};
  }

  Kernel lower(const Schedule& schedule) const override {
    return PanelKernel(context_, product_, format_, schedule).write();
  }

 private:
  std::int64_t steps_of(const Schedule& schedule) const {
    return has_bytes_ ? RowCopies::group_of(format_, context_) / 4 : schedule.get(kTileSteps);
  }

  // The slab with its scales, the tile, and a number of a row.
  std::int64_t registers_of(const Schedule& schedule) const {
    const std::int64_t scales = format_.bits() > 0 && (has_bytes_ || schedule.get(kPartialSums) != 0) ? 1 : 0;
    return (steps_of(schedule) + scales + schedule.get(kTileRows)) * schedule.get(kTileVectors) + 1;
  }

  const Context& context_;
  PackedProduct product_;
  PanelFormat format_{product_.weights, product_.matrix, product_.column, product_.step, context_};
  bool has_bytes_ = instruction_for(format_, context_) != nullptr;
  std::int64_t rows_ = context_.typical_count(axes_but(context_.workload.task->output().shape, {product_.column}));
};

}  // namespace

std::unique_ptr<KernelTemplate> panels_template(const Context& context) {
  const std::optional<PackedProduct> product = packed_product_in(*context.workload.task);
  return product ? std::make_unique<PanelsTemplate>(context, *product) : nullptr;
}

}  // namespace tilewright
