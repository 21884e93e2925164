#include "schedules/arithmetic/product.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/arithmetic/grouping.h"
#include "schedules/emit/operands.h"
#include "schedules/instructions/tile_products.h"
#include "schedules/instructions/words.h"
#include "target/tile_instructions.h"

namespace tilewright {
namespace {

// Only the innermost of several windows still overlaps. Each row then has its own step, and holds a few lines.
Operand with_one_window(const Operand& operand, const Nest& nest) {
  Operand unfolded{.value = operand.value, .unwindowed = operand.value};
  if (operand.windows.size() < 2) return unfolded;
  const Window& innermost = *std::ranges::max_element(
      operand.windows, {}, [&](const Window& window) { return std::ranges::find(nest.axes, window.position); });
  const std::optional<Expr> value = over_span(operand.value, innermost);
  return value ? Operand{operand.value, {innermost}, *value} : unfolded;
}

Rows rows_of(const Operand& operand, const Nest& nest, Keep keep, const Context& context) {
  Rows rows{.value = operand.unwindowed,
            .axes = axes_used_by(nest.axes, operand.unwindowed),
            .steps = nest.reduced_axes(),
            .keep = std::move(keep),
            .is_constant = context.is_constant(operand.value)};
  for (const Window& window : operand.windows) {
    std::erase(rows.steps, window.tap);
    rows.span = window.span;
    rows.taps = extent_of(window.tap);
  }
  return rows;
}

// The narrow number that a float was widened from, with any padding.
std::optional<Expr> stored_as(DType type, const Expr& value) {
  if (value.op() == Op::kCast && value[0].type() == type) return value[0];
  if (value.as_real() == 0) return Expr::integer(type, 0);
  if (value.op() != Op::kSelect) return std::nullopt;
  const std::optional<Expr> yes = stored_as(type, value[1]);
  const std::optional<Expr> no = stored_as(type, value[2]);
  return yes && no ? std::optional(select(value[0], *yes, *no)) : std::nullopt;
}

// The load of a word from rows that are stored narrow.
std::optional<Expr> stored_word(const Expr& value, const Nest& nest, const Dot& dot) {
  const std::optional<Expr> stored = dot.first == DType::kBFloat16 ? stored_as(dot.first, value) : std::nullopt;
  if (!stored) return std::nullopt;
  return word_in_memory(Grouping::of_neighbours(nest.reduced_axes().back(), dot).members(*stored), dot.word);
}

bool has_narrow_rows(const Nest& nest, const std::vector<Operand>& operands, const Dot& dot, const Context& context) {
  const Operand& rows = operands[1 - position_of_weights(operands, context)];
  return !std::ranges::contains(rows.windows, nest.reduced_axes().back(), &Window::tap) &&
         stored_word(rows.value, nest, dot);
}

}  // namespace

bool is_matrix_product(const Nest& nest, const Context& context) {
  return is_contraction(nest.value()) && nest.reduction().value().type() == DType::kFloat32 &&
         nest.reduction().value()[0].op() == Op::kMul && !roles_of(nest, context).columns.empty() &&
         product(extents_of(nest.reduced_axes()))->bounds.max > kLongestSumLeftInFloats;
}

const Instruction* instruction_for(const Arithmetic& arithmetic, const CpuTarget& target, bool only_matrix) {
  for (const Instruction& row : all_instructions()) {
    if (arithmetic.uses_tile_registers && tile_instruction_for(row.dot, target) == nullptr) continue;
    if (row.dot.second == arithmetic.factors && row.takes_whole_bytes() && (row.dot.is_matrix() || !only_matrix) &&
        row.runs_on(target))
      return &row;
  }
  return nullptr;
}

std::size_t position_of_weights(const std::vector<Operand>& operands, const Context& context) {
  return context.is_constant(operands[0].value) ? 0 : 1;
}

bool converts_rows(const Anatomy& anatomy, const Context& context) {
  const std::optional<Producer>& producer = anatomy.producer;
  if (!(producer ? producer->narrows : anatomy.narrows)) return false;
  const Nest& nest = producer ? producer->nest : anatomy.roots[0];
  return suits_tile_registers(nest, context) || !has_narrow_rows(nest, producer ? producer->operands : anatomy.operands,
                                                                 dot_of_points(*anatomy.instruction), context);
}

std::int64_t converted_bytes(const Operand& operand, const Nest& nest, const Dot& dot, const Context& context) {
  return context.typical_count(axes_in(with_one_window(operand, nest).unwindowed)) * bytes_of(dot.second);
}

Keep keep_in_tables(const Context& context, Outline& outline) {
  return [&](const Exprs& axes, const Expr& value) { return tabulate(value, axes, context, outline); };
}

Keep keep_in_locals(std::vector<Local>& locals, Outline& outline) {
  return [&](const Exprs& axes, const Expr& value) {
    const int buffer = outline.add_buffer({BufferRole::kScratch, value.type()});
    locals.push_back({buffer, axes, value, {std::from_range, std::views::iota(0UZ, axes.size())}});
    return load(value.type(), buffer, axes);
  };
}

NarrowProduct narrow_product(const Nest& nest, const std::vector<Operand>& operands, const Dot& dot,
                             const Expr& vector_axis, bool copies_rows, const Context& context, Outline& outline) {
  NarrowProduct product;
  const auto copied = [&](const Operand& words, const Expr& innermost, std::vector<Local>& locals) {
    const Copy copy = copy_of(words, innermost, context, outline);
    locals.push_back(copy.local);
    return copy.load;
  };
  const std::size_t weights = position_of_weights(operands, context);
  const bool is_stored_narrow = has_narrow_rows(nest, operands, dot, context);
  const Operand first = is_stored_narrow ? operands[1 - weights] : with_one_window(operands[1 - weights], nest);
  const Operand second{.value = operands[weights].value, .unwindowed = operands[weights].value};
  const Rows first_rows = rows_of(first, nest, keep_in_locals(product.conversions[0], outline), context);
  const Grouping grouping =
      is_stored_narrow ? Grouping::of_neighbours(nest.reduced_axes().back(), dot) : Grouping(first_rows.steps, dot);

  const NarrowRows x = narrow_first_factor(dot, first_rows);
  Operand words = first;
  words.value = is_stored_narrow ? stored_word(first.value, nest, dot).value() : grouping.word(first.value, x);
  words.unwindowed =
      is_stored_narrow ? stored_word(first.unwindowed, nest, dot).value() : grouping.word(first.unwindowed, x);
  const Exprs steps = grouping.in_words(nest.reduced_axes());
  std::optional<PaddedSum> tiles;
  if (suits_tile_registers(nest, context)) {
    tiles.emplace(steps, words.unwindowed);
    for (Expr* value : {&words.value, &words.unwindowed}) *value = tiles->with_zeros(*value);
  }
  const Expr first_word = is_stored_narrow && !copies_rows && !tiles
                              ? words.value
                              : copied(words, tiles ? tiles->padded_axis() : vector_axis, product.conversions[0]);

  const bool has_weights = context.is_constant(second.value);
  const Keep keep = has_weights ? keep_in_tables(context, outline) : keep_in_locals(product.conversions[1], outline);
  const NarrowRows w = narrow_second_factor(dot, rows_of(second, nest, keep, context));
  Expr second_word = grouping.word(second.value, w);
  if (tiles) second_word = tiles->with_zeros(second_word);
  if (!has_weights)
    second_word = copied({.value = second_word, .unwindowed = second_word}, vector_axis, product.conversions[1]);

  const Expr total = sum(tiles ? tiles->steps() : steps, dot(first_word, second_word));
  product.nest = with_replaced(nest, nest.reduction().value(), rescaled(total, x, w));
  return product;
}

Nest with_narrow_weights(const Nest& nest, DType type, const Tiling& tiling, const Context& context, Outline& outline) {
  const Expr reduction = nest.reduction().value();
  Exprs factors = reduction[0]->operands;
  if (context.is_constant(factors[0])) std::swap(factors[0], factors[1]);
  const Operand weights{.value = factors[1], .unwindowed = factors[1]};
  const NarrowRows w = narrow_to_full_range(type, rows_of(weights, nest, keep_in_tables(context, outline), context));
  const Expr packed = pack(cast(type, w.number(weights.value)), {}, nest, tiling, context, outline);
  return with_replaced(nest, reduction, sum(nest.reduced_axes(), factors[0] * cast(DType::kFloat32, packed)) * w.step);
}

}  // namespace tilewright
