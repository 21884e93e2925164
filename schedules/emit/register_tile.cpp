#include "schedules/emit/register_tile.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <utility>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "ir/ranges.h"
#include "schedules/emit/guards.h"
#include "schedules/emit/padding.h"
#include "schedules/instructions/matrix_blocks.h"
#include "support/arithmetic.h"
#include "target/tile_instructions.h"

namespace tilewright {
namespace {

// Past this many instructions, the epilogue is a loop over rows: it then compiles faster and spills less.
constexpr int kLongestUnrolledEpilogue = 160;
constexpr std::int64_t kCacheLineBytes = 64;
constexpr auto kLimit = "limit";

Expr lane_or_zero(std::int64_t lanes) { return lanes == 1 ? Expr(0) : lane(static_cast<int>(lanes)); }

Expr total_of(const Expr& reduction) { return variable("total", reduction.type(), 1); }

std::int64_t largest_divisor(std::int64_t value, std::int64_t most) {
  std::int64_t divisor = std::max<std::int64_t>(std::min(value, most), 1);
  while (value % divisor != 0) --divisor;
  return divisor;
}

struct SumBlocks {
  std::int64_t longest_whole;  // A sum of no more steps is one block.
  std::int64_t steps;
  DType type;  // Of the total.
};

// A contraction's terms have both signs and its loop is compute-bound, so it gets long blocks and a float total. Other
// sums are mostly of one sign, so that their errors add up, and are memory-bound, so that a double total costs nothing.
// A sum in float16 rounds so coarsely that its blocks are short.
SumBlocks blocks_of(const Expr& reduction) {
  if (reduction.type() == DType::kFloat16) return {96, 64, DType::kFloat32};
  return is_contraction(reduction) ? SumBlocks{1024, 256, DType::kFloat32} : SumBlocks{128, 32, DType::kFloat64};
}

// A select between loads that is the same in all lanes, as in a concatenation of symbolic lengths, becomes a branch.
Statement branching(const Store& store) {
  const Expr& value = store.value;
  if (value.op() != Op::kSelect || reads_memory(value[0]) || depends_on(value[0], lane(1))) return store;
  if (!value[1]->contains(Op::kRead) || !value[2]->contains(Op::kRead)) return store;
  const auto side = [&](const Expr& chosen) {
    return Statements{branching({store.buffer, store.offset, chosen, store.guard})};
  };
  return If{value[0], side(value[1]), side(value[2])};
}

// Neighbouring outputs of a depthwise window share inputs. Sorting the updates by input shortens each one's live range.
void order_by_input(Statements& steps) {
  const auto position = [](const Statement& step) {
    const auto* update = std::get_if<Assign>(&step);
    const Exprs reads = update == nullptr ? Exprs{} : collect(update->value, Op::kRead);
    return reads.empty() ? std::nullopt : std::optional(Polynomial(reads.front()[0]).constant);
  };
  std::multimap<std::optional<std::int64_t>, Statement> sorted;
  for (const Statement& step : steps) sorted.emplace(position(step), step);
  steps = sorted | std::views::values | std::ranges::to<Statements>();
}

}  // namespace

std::int64_t chunk_count(const TiledNest& tiled) {
  const Exprs reduced = tiled.nest.reduced_axes();
  if (tiled.tiling.chunks == 1 || reduced.empty() || tiled.nest.axes.empty() ||
      tiled.tiling.is_vector_axis(reduced.back()))
    return 1;
  // Pieces with boundaries of their own, as in a concatenation, stay whole.
  if (boundaries(tiled.nest.value(), reduced.front()).size() != 2) return 1;
  return largest_divisor(extent_of(reduced.front())->integer, tiled.tiling.chunks);
}

RegisterTile::RegisterTile(const TiledNest& tiled, std::int64_t slots, const Context& context,
                           std::vector<Buffer>& buffers)
    : nest_(tiled.nest),
      tiling_(tiled.tiling),
      context_(context),
      buffers_(buffers),
      slots_(slots),
      reduction_(nest_.reduction()),
      reduced_(nest_.reduced_axes()),
      reduces_along_lanes_(!reduced_.empty() && tiling_.is_vector_axis(reduced_.back())),
      tile_products_(TileProducts::of(tiled, context, buffers)) {
  if (reduction_ && (*reduction_)[0].op() == Op::kDot)
    instruction_ = &instruction_for(dot_of(*(*reduction_)[0]), context.target);
}

const RegisterTile::Reads& RegisterTile::reads(bool is_masked) {
  std::optional<Reads>& reads = reads_[is_masked ? 1 : 0];
  if (reads) return *reads;
  const auto lanes_needed = [&](const Expr& access) -> Expr {
    const bool is_padded =
        access.op() == Op::kLoad && buffers_[access->id()].role == BufferRole::kPacked && !reduces_along_lanes_;
    // An index may come from the reduction's total, which has lanes too.
    const bool has_lanes =
        depends_on(access, tiling_.vector_axis) || (access->contains(Op::kVariable) && !reduces_along_lanes_);
    if (!is_masked || is_padded || !has_lanes) return true;
    return tiling_.vector_axis < size_symbol(kLimit);
  };
  Exprs values;
  for (const Write& write : nest_.writes) {
    values.push_back(reduction_ ? replace(write.value, *reduction_, total_of(*reduction_)) : write.value);
  }
  values = with_guarded_reads(values, lanes_needed);
  reads.emplace();
  for (const auto& [write, value] : std::views::zip(nest_.writes, values)) {
    reads->writes.insert(reads->writes.end(),
                         {write.destination[0], value,
                          write.guard && (is_masked ? tiling_.vector_axis < size_symbol(kLimit) : Expr(true))});
  }
  if (reduction_) reads->term = with_guarded_reads({(*reduction_)[0]}, lanes_needed)[0];
  return *reads;
}

std::vector<RegisterTile::Element> RegisterTile::elements_along(const Span& span,
                                                                const std::optional<Expr>& rolled) const {
  const Expr& extent = extent_of(span.axis);
  const auto row_at = [&](const Expr& row) -> Element {
    // A row past the end repeats the last one, and stores the same values in the same place.
    return {.at = {{span.axis->name, span.is_ragged ? min(span.origin + row, extent - 1) : span.origin + row}},
            .position = row};
  };
  if (rolled) return {row_at(*rolled)};
  std::vector<Element> elements;
  if (!tiling_.is_vector_axis(span.axis)) {
    for (std::int64_t row = 0; row < span.count; ++row) elements.push_back(row_at(row));
    return elements;
  }
  for (std::int64_t first = 0; first < span.count; first += tiling_.lanes) {
    const std::int64_t filled = std::min(tiling_.lanes, span.count - first);
    const auto lanes = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(filled)));
    elements.push_back({.at = {{span.axis->name, span.origin + first + lane_or_zero(lanes)},
                               {kLimit, span.is_ragged ? extent : span.origin + span.count}},
                        .lanes = lanes,
                        .is_masked = span.is_ragged || filled < lanes,
                        .position = first / tiling_.lanes});
  }
  return elements;
}

// Row by row, so that one row's broadcast is used up before the next is loaded.
std::vector<RegisterTile::Element> RegisterTile::elements(const Span* rolled_span, const Expr& row) const {
  std::vector<const Span*> order;
  for (const Span& span : spans_) order.push_back(&span);
  const auto rank = [&](const Span* span) {
    return tiling_.is_vector_axis(span->axis) ? 2 : int{tiling_.holds_vectors(span->axis)};
  };
  std::ranges::stable_sort(order, {}, rank);

  std::vector<Element> all(1);
  for (const Span* span : order) {
    const std::vector<Element> along = elements_along(*span, span == rolled_span ? std::optional(row) : std::nullopt);
    const std::int64_t count = span == rolled_span ? span->count : std::ssize(along);
    std::vector<Element> longer;
    for (const auto& [outer, inner] : std::views::cartesian_product(all, along)) {
      Element both{outer.at, outer.lanes * inner.lanes, outer.is_masked || inner.is_masked,
                   outer.position * count + inner.position};
      both.at.insert(inner.at.begin(), inner.at.end());
      longer.push_back(std::move(both));
    }
    all = std::move(longer);
  }
  return all;
}

Expr RegisterTile::accumulator(const Element& element) const {
  return variable("sum" + std::to_string(element.position->integer), reduction_.value().type(),
                  static_cast<int>(reduces_along_lanes_ ? tiling_.lanes : element.lanes));
}

Statements RegisterTile::body(const std::vector<Span>& spans, const Chunk& chunk) {
  spans_ = spans;
  chunk_ = chunk;
  elements_ = elements();
  Statements out;
  if (!reduction_) {
    out = prefetch_data();
    for (const Element& element : elements_) store(element, 0, out);
    return out;
  }
  if (tile_products_) return body_in_tile_registers(*tile_products_);

  terms_ = {};
  sums_.clear();
  for (const Element& element : elements_) {
    terms_[0].push_back(substitute(reads(element.is_masked).term, element.at));
    if (reduces_along_lanes_) terms_[1].push_back(substitute(reads(true).term, element.at));
    sums_.push_back(accumulator(element));
  }
  Statements corrections = centre_bytes();
  corrections.insert_range(corrections.begin(), use_matrix_blocks());
  for (const Expr& sum : sums_)
    out.emplace_back(Assign{sum, identity_of((*reduction_)->reducer(), reduction_->type())});
  if (chunk.number.is(0)) {
    out.append_range(prefetch_data());
    sum_in_blocks(steps_below(0), [&] { reduce(0, {}, out); }, out);
    out.append_range(corrections);
    out.append_range(finish());
    return out;
  }
  const Expr& chunks = extent_of(chunk.number);
  const Expr length = floor_div(extent_of(reduced_[0]), chunks);
  if (tiling_.prefetch_data) out.emplace_back(If{eq(chunk.number + 1, chunks), prefetch_data()});
  sum_in_blocks(length * steps_below(1), [&] { reduce_range(0, chunk.number * length, length, {}, out); }, out);
  out.append_range(corrections);
  Statements resume;
  for (const Element& element : elements_) {
    const Expr sum = accumulator(element);
    resume.emplace_back(Assign{sum, combine((*reduction_)->reducer(), sum, partial_sum(element))});
  }
  out.emplace_back(If{0 < chunk.number, resume});
  out.emplace_back(If{chunk.number + 1 < chunks, save_partial_sums(), finish()});
  return out;
}

Statements RegisterTile::body_in_tile_registers(const TileProducts& products) {
  Statements out = prefetch_data();
  Span& rows = *std::ranges::find(spans_, products.row_axis(), &Span::axis);
  // Here rows past the end do not repeat the last one, so the epilogue stops short of them.
  const bool is_ragged = std::exchange(rows.is_ragged, false);
  const Expr real_rows = is_ragged ? min(extent_of(rows.axis) - rows.origin, rows.count) : Expr(rows.count);
  const Expr row = axis("row", rows.count);
  const std::vector<Element> vectors = elements(&rows, row);
  const auto prefetch_panel = [&](const Bindings& step, Statements& body) {
    if (tiling_.prefetch) prefetch(step, kTileSide, body);
  };
  out.append_range(
      products.multiply({std::from_range, vectors | std::views::transform(&Element::at)}, row, prefetch_panel));
  Statements epilogue;
  for (const auto& [number, vector] : std::views::enumerate(vectors))
    store(vector, products.sum(number, row, lane_or_zero(vector.lanes)), epilogue);
  out.emplace_back(For{row, 0, real_rows, std::move(epilogue)});
  return out;
}

// If the instruction takes only signed bytes, the tile takes 128 off the unsigned ones. That changes every row's sum by
// the same amount, which one more row, of zeros, measures. Returns the statements that take it off again.
Statements RegisterTile::centre_bytes() {
  if (instruction_ == nullptr || reduces_along_lanes_) return {};
  const Dot dot = dot_of(*reduction_.value()[0]);
  if (!instruction_->needs_centring(dot)) return {};
  Exprs& terms = terms_[0];
  Statements corrections;
  for (std::size_t i = 0; i < elements_.size(); ++i) {
    const Expr of_zeros = dot.centred(Expr::integer(dot.word, 0), terms[i][1]);
    terms[i] = dot.centred(terms[i][0], terms[i][1]);
    std::size_t loss = elements_.size();
    while (loss < sums_.size() && (terms[loss] != of_zeros || sums_[loss]->lanes() != sums_[i]->lanes())) ++loss;
    if (loss == sums_.size()) {
      sums_.push_back(variable("loss" + std::to_string(loss), dot.sum, sums_[i]->lanes()));
      terms.push_back(of_zeros);
    }
    corrections.emplace_back(Assign{sums_[i], sums_[i] - sums_[loss]});
  }
  return corrections;
}

// Makes the loops add to the blocks of a matrix instruction. Returns the statements that move their lanes to the sums.
Statements RegisterTile::use_matrix_blocks() {
  if (instruction_ == nullptr || !instruction_->dot.is_matrix() || reduces_along_lanes_) return {};
  const Dot& dot = instruction_->dot;
  const MatrixBlocks blocks(terms_[0], sums_, dot);
  terms_[0] = blocks.products();
  const Exprs totals = std::exchange(sums_, {});
  for (std::size_t i = 0; i < terms_[0].size(); ++i)
    sums_.push_back(variable("block" + std::to_string(i), dot.sum, dot.m * dot.n));
  Statements moves;
  for (const auto& [total, value] : std::views::zip(totals, blocks.unpack(sums_)))
    moves.emplace_back(Assign{total, value});
  return moves;
}

void RegisterTile::reduce(std::size_t level, Bindings step, Statements& out) {
  if (level == reduced_.size()) {
    update(step, false, out);
  } else if (reduces_along_lanes_ && level + 1 == reduced_.size()) {
    reduce_along_lanes(std::move(step), out);
  } else if (tiling_.regrouping && level + 1 == reduced_.size()) {
    reduce_regrouped(std::move(step), out);
  } else if (const auto cuts = boundaries(reduction_.value()[0], reduced_[level]); cuts.empty()) {
    reduce_range(level, 0, extent_of(reduced_[level]), std::move(step), out);
  } else {
    for (const auto [begin, end] : cuts | std::views::pairwise) reduce_range(level, begin, end - begin, step, out);
  }
}

// The steps inside a tap of the window. They are skipped if the whole tile lies in the padding, and need no guards if
// none of it does.
void RegisterTile::reduce_unless_padding(std::size_t level, const Bindings& step, Statements& out) {
  const Exprs settled = padding_settled_at(reduced_, level, reduction_.value()[0], tiling_.vector_axis);
  if (settled.empty()) return reduce(level + 1, step, out);
  Exprs all;
  Exprs of_rows;
  for (const Element& element : elements_) {
    const Exprs own = substitute(settled, element.at);
    const Expr is_inside = std::ranges::fold_left(own, Expr(true), std::logical_and{});
    if (std::ranges::contains(of_rows, is_inside)) continue;
    of_rows.push_back(is_inside);
    all.append_range(own);
  }
  of_rows = substitute(of_rows, step);
  Statements guarded;
  if (of_rows.size() > 1) {
    Statements steps;
    reduce(level + 1, step, steps);
    append_if(std::ranges::fold_left(of_rows, Expr(false), std::logical_or{}), std::move(steps), guarded);
  }
  const Exprs terms = terms_[0];
  for (Expr& term : terms_[0]) term = assuming(all, term);
  Statements unguarded;
  reduce(level + 1, step, unguarded);
  terms_[0] = terms;
  out.emplace_back(
      If{std::ranges::fold_left(of_rows, Expr(true), std::logical_and{}), std::move(unguarded), std::move(guarded)});
}

// Inner axes are unrolled whole while the budget lasts, and the next one by a factor that divides it.
void RegisterTile::reduce_range(std::size_t level, const Expr& begin, const Expr& length, Bindings step,
                                Statements& out) {
  Shape inner;
  for (const Expr& axis : reduced_ | std::views::drop(level + 1)) inner.push_back(extent_of(axis));
  const std::int64_t inner_steps = product(inner).as_integer().value_or(tiling_.unroll + 1);
  const bool is_innermost_loop = inner_steps <= tiling_.unroll && !reduces_along_lanes_;
  const std::int64_t factor =
      is_innermost_loop ? largest_divisor(length.as_integer().value_or(1), tiling_.unroll / inner_steps) : 1;
  const Expr iterations = floor_div(length, factor);
  const std::string& name = reduced_[level]->name;
  const Expr iteration = iterations.is(1) ? Expr(0) : axis(name + "_step", iterations);

  Statements body;
  for (std::int64_t i = 0; i < factor; ++i) {
    step.insert_or_assign(name, begin + iteration * factor + i);
    if (i == 0 && is_innermost_loop && !iteration.is(0) && tiling_.prefetch) prefetch(step, factor * inner_steps, body);
    if (tiling_.skips_padding) {
      reduce_unless_padding(level, step, body);
    } else {
      reduce(level + 1, step, body);
    }
  }
  if (factor > 1 && inner.empty() && is_depthwise()) order_by_input(body);
  if (iteration.is(0)) {
    out.append_range(std::move(body));
  } else {
    loop(iteration, factor * steps_below(level + 1), std::move(body), out);
  }
}

// How many terms each accumulator takes in the reduction's loops from `level` inwards.
Expr RegisterTile::steps_below(std::size_t level) const {
  Shape extents = extents_of(reduced_);
  if (reduces_along_lanes_) extents.back() = ceil_div(extents.back(), tiling_.lanes);
  return product({extents.begin() + static_cast<std::ptrdiff_t>(level), extents.end()});
}

// A float sum's rounding error grows with its length, so a long one is cut into blocks, whose totals are summed apart.
void RegisterTile::sum_in_blocks(const Expr& steps, const std::function<void()>& reduce, Statements& out) {
  const Expr& reduction = reduction_.value();
  const bool rounds = reduction->reducer() == Reducer::kSum &&
                      (reduction.type() == DType::kFloat32 || reduction.type() == DType::kFloat16);
  is_in_blocks_ = rounds ? blocks_of(reduction).longest_whole < steps : Expr(false);
  if (is_in_blocks_.is(0)) return reduce();
  Statements start;
  Statements end;
  for (const auto& [number, sum] : std::views::enumerate(sums_)) {
    const Expr total = total_of_blocks(number);
    start.emplace_back(Store{total->id(), total[0], Expr::real(total.type(), 0)});
    end.emplace_back(Assign{sum, cast(sum.type(), total + cast(total.type(), sum))});
  }
  append_if(is_in_blocks_, std::move(start), out);
  reduce();
  append_if(is_in_blocks_, std::move(end), out);
}

Expr RegisterTile::total_of_blocks(std::size_t sum) {
  const DType type = blocks_of(reduction_.value()).type;
  if (!totals_of_blocks_) {
    totals_of_blocks_ = static_cast<int>(buffers_.size());
    buffers_.push_back({BufferRole::kScratch, type, points() * (reduces_along_lanes_ ? tiling_.lanes : 1)});
  }
  // The blocks of a matrix instruction may have more lanes than the tile has points.
  const std::int64_t lanes = sums_[sum]->lanes();
  const std::int64_t first = static_cast<std::int64_t>(sum) * std::max(tiling_.lanes, lanes);
  Expr& room = buffers_[*totals_of_blocks_].elements;
  room = max(room, first + lanes);
  return read(type, *totals_of_blocks_, first + lane_or_zero(lanes), true);
}

// One loop of the reduction. In a long sum, a block ends after as many iterations as fill it.
void RegisterTile::loop(const Expr& iteration, const Expr& steps_in_each, Statements body, Statements& out) {
  const Expr& iterations = extent_of(iteration);
  const std::int64_t block_steps = blocks_of(reduction_.value()).steps;
  if (is_in_blocks_.is(0) || (iterations * steps_in_each <= block_steps).is(1)) {
    out.emplace_back(For{iteration, 0, iterations, std::move(body)});
    return;
  }
  Statements end_of_block;
  for (const auto& [number, sum] : std::views::enumerate(sums_)) {
    const Expr total = total_of_blocks(number);
    end_of_block.emplace_back(Store{total->id(), total[0], total + cast(total.type(), sum)});
  }
  for (const Expr& sum : sums_) end_of_block.emplace_back(Assign{sum, Expr::real(sum.type(), 0)});

  const Expr length = max(floor_div(block_steps, max(steps_in_each, 1)), 1);
  const Expr block = axis(iteration->name + "_block", ceil_div(iterations, length));
  // The last block stays in the accumulators, and the enclosing loop adds it to the total.
  Statements each;
  append_if(is_in_blocks_ && 0 < block, std::move(end_of_block), each);
  each.emplace_back(For{iteration, block * length, min((block + 1) * length, iterations), std::move(body)});
  out.emplace_back(For{block, 0, extent_of(block), std::move(each)});
}

bool RegisterTile::is_depthwise() const {
  const auto has_lanes = [&](const Expr& factor) { return depends_on(factor, tiling_.vector_axis); };
  return is_contraction(nest_.value()) && std::ranges::all_of(reduction_.value()[0]->operands, has_lanes);
}

void RegisterTile::reduce_along_lanes(Bindings step, Statements& out) {
  const Expr& whole = reduced_.back();
  const Expr vectors = floor_div(extent_of(whole), tiling_.lanes);
  if (!vectors.is(0)) {
    const Expr vector = axis(whole->name + "_step", vectors);
    step.insert_or_assign(whole->name, vector * tiling_.lanes + lane_or_zero(tiling_.lanes));
    Statements body;
    update(step, false, body);
    loop(vector, 1, std::move(body), out);
  }
  if (floor_mod(extent_of(whole), tiling_.lanes).is(0)) return;
  step.insert_or_assign(whole->name, vectors * tiling_.lanes + lane_or_zero(tiling_.lanes));
  step.emplace(kLimit, extent_of(whole));
  update(step, true, out);
}

void RegisterTile::reduce_regrouped(Bindings step, Statements& out) {
  Exprs factors;
  for (const Expr& term : terms_[0]) factors.append_range(term->operands);
  std::vector<std::array<Exprs, 2>> steps(sums_.size());
  for (std::int64_t member = 0; member < extent_of(reduced_.back())->integer; ++member) {
    step.insert_or_assign(reduced_.back()->name, member);
    for (const auto& [i, factor] : std::views::enumerate(substitute(factors, step)))
      steps[i / 2][i % 2].push_back(factor);
  }
  std::vector<Exprs> terms;
  for (const auto& [first, second] : steps) terms.push_back(tiling_.regrouping->terms(first, second));
  for (std::size_t term = 0; term < terms[0].size(); ++term) {
    for (const auto& [sum, own] : std::views::zip(sums_, terms)) out.emplace_back(Assign{sum, sum + own[term]});
  }
}

void RegisterTile::update(const Bindings& step, bool masks_lanes, Statements& out) {
  const Reducer reducer = reduction_.value()->reducer();
  const Expr is_real = masks_lanes ? step.at(reduced_.back()->name) < step.at(kLimit) : Expr(true);
  Exprs terms = substitute(terms_[masks_lanes ? 1 : 0], step);
  // Along the reduction, terms get their lanes only here, so each step makes its own blocks.
  if (reduces_along_lanes_ && instruction_ != nullptr && instruction_->dot.is_matrix()) {
    const MatrixBlocks blocks(terms, sums_, instruction_->dot);
    terms = blocks.unpack(blocks.products());
  }
  for (const auto& [sum, term] : std::views::zip(sums_, terms)) {
    out.emplace_back(Assign{sum, select(is_real, combine(reducer, sum, term), sum)});
  }
}

// The tiles that share a panel of weights each fetch their share of the next one, so that it arrives from memory
// while this one is multiplied.
void RegisterTile::prefetch(const Bindings& step, std::int64_t steps, Statements& out) {
  for (const Expr& load : collect(reduction_.value(), Op::kLoad)) {
    const std::int64_t width = stride_along(load[0], reduced_.back()).value_or(0).as_integer().value_or(0);
    if (buffers_[load->id()].role != BufferRole::kPacked || width == 0) continue;
    Bindings panel_start;
    Expr sharer = 0;
    std::int64_t sharers = 1;
    for (const Span& span : spans_) {
      panel_start.emplace(span.axis->name, span.origin);
      if (depends_on(load, span.axis)) continue;
      const std::int64_t tiles = ceil_div(context_.typical_count({span.axis}), tiling_.points_along(span.axis));
      sharer = sharer * tiles + span.tile;
      sharers *= tiles;
    }
    Expr progress = sharer;
    Expr panel = width;
    for (const Expr& axis : reduced_) {
      panel_start.emplace(axis->name, 0);
      progress = progress * extent_of(axis) + (step.contains(axis->name) ? step.at(axis->name) : 0);
      panel = panel * extent_of(axis);
    }
    const std::int64_t pace = ceil_div(width, sharers);
    const Expr next = substitute(load[0], panel_start) + panel + progress * pace;
    for (std::int64_t ahead = 0; ahead < steps * pace; ahead += kCacheLineBytes / bytes_of(load.type())) {
      out.emplace_back(Prefetch{load->id(), next + ahead});
    }
  }
}

// Prefetches the tile's part of the output and of operands as large as it, such as a residual, while the reduction
// runs. A nest without a reduction prefetches for the next iteration of its outermost loop.
Statements RegisterTile::prefetch_data() const {
  if (!tiling_.prefetch_data || nest_.axes.empty()) return {};
  Exprs accesses = (reduction_ ? with_replaced(nest_, *reduction_, total_of(*reduction_)) : nest_).loads();
  std::ranges::transform(nest_.writes, std::back_inserter(accesses), &Write::destination);
  Statements out;
  for (const Expr& access : accesses) {
    const auto is_used = [&](const Expr& axis) { return depends_on(access, axis); };
    if (buffers_[access->id()].role == BufferRole::kScratch || reads_memory(access[0])) continue;
    if (!std::ranges::all_of(nest_.axes, is_used)) continue;
    const std::int64_t ahead =
        reduction_ ? 0 : context_.typical(substitute(access[0], {{nest_.axes[0]->name, 1}}) - access[0]);
    for (const Element& element : elements_) {
      if (element.position->integer * tiling_.lanes * bytes_of(access.type()) % kCacheLineBytes != 0) continue;
      const Expr first_lane = substitute(substitute(access[0], element.at), {{lane(1)->name, 0}});
      out.emplace_back(Prefetch{access->id(), first_lane + ahead});
    }
  }
  return out;
}

std::int64_t RegisterTile::points() const {
  std::int64_t count = 1;
  for (const Expr& axis : nest_.axes) count *= tiling_.points_along(axis);
  return count;
}

Expr RegisterTile::partial_sum(const Element& element) {
  const DType type = reduction_.value().type();
  if (!partial_sums_) {
    partial_sums_ = static_cast<int>(buffers_.size());
    buffers_.push_back({BufferRole::kScratch, type, slots_ * points()});
  }
  return read(type, *partial_sums_,
              chunk_.slot * points() + element.position * tiling_.lanes + lane_or_zero(element.lanes), true);
}

Statements RegisterTile::save_partial_sums() {
  Statements out;
  for (const Element& element : elements_) {
    const Expr place = partial_sum(element);
    out.emplace_back(Store{place->id(), place[0], accumulator(element)});
  }
  return out;
}

Statements RegisterTile::finish() {
  const auto rows_of = [&](const Span& span) { return tiling_.is_vector_axis(span.axis) ? 0 : span.count; };
  const auto longest = std::ranges::max_element(spans_, {}, rows_of);
  const bool is_long = arithmetic_cost(nest_.value()) * std::ssize(elements_) > kLongestUnrolledEpilogue;
  if (is_long && !reduces_along_lanes_ && longest != spans_.end() && rows_of(*longest) > 1) {
    const Expr row = axis("row", longest->count);
    Statements out = save_partial_sums();
    Statements body;
    for (const Element& element : elements(&*longest, row)) store(element, partial_sum(element), body);
    out.emplace_back(For{row, 0, longest->count, std::move(body)});
    return out;
  }
  Statements out;
  for (const Element& element : elements_) {
    const Expr sum = accumulator(element);
    store(element, reduces_along_lanes_ ? across_lanes(reduction_.value()->reducer(), sum) : sum, out);
  }
  return out;
}

void RegisterTile::store(const Element& element, const Expr& total, Statements& out) {
  const Exprs parts = substitute(reads(element.is_masked).writes, element.at);
  for (std::size_t i = 0; i < nest_.writes.size(); ++i) {
    const Expr& value = parts[3 * i + 1];
    if (parts[3 * i + 2].is(0)) continue;
    const Store store{nest_.writes[i].destination->id(), parts[3 * i],
                      reduction_ ? replace(value, total_of(*reduction_), total) : value, parts[3 * i + 2]};
    out.push_back(nest_.writes.size() == 1 ? branching(store) : store);
  }
}

}  // namespace tilewright
