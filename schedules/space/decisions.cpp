#include "schedules/space/decisions.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "schedules/arithmetic/product.h"
#include "schedules/emit/operands.h"
#include "schedules/emit/padding.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

Roles roles_in(const Anatomy& anatomy, const Context& context) { return roles_of(anatomy.roots[0], context); }

std::int64_t lanes_in(const Anatomy& anatomy, const Context& context) {
  return context.lanes_for(anatomy.roots[0].value().type());
}

bool reduces(const Anatomy& anatomy) { return anatomy.roots[0].reduction() || !anatomy.locals.empty(); }

Choices up_to(Choices choices, std::int64_t most) {
  std::erase_if(choices, [&](std::int64_t choice) { return choice > most && choice > 1; });
  return choices;
}

// Counts that share evenly among the threads, and the divisors of the outermost axis.
Choices part_counts(const Exprs& axes, std::int64_t smallest_part, const Context& context) {
  constexpr std::int64_t kMostPerThread = 256;
  const std::int64_t threads = context.target.threads;
  const std::int64_t most = std::min(ceil_div(context.typical_count(axes), smallest_part), threads * kMostPerThread);
  std::set<std::int64_t> counts{1, 2, most};
  for (std::int64_t each = 1; each <= kMostPerThread; each *= 2) counts.insert({each * threads, 3 * each * threads});
  if (!axes.empty()) {
    const std::int64_t outermost = context.typical_count({axes.front()});
    for (const std::int64_t length : {1, 2, 4, 8}) {
      if (outermost % length == 0) counts.insert(outermost / length);
    }
  }
  return up_to({counts.begin(), counts.end()}, most);
}

Choices vector_axes(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts) return {};
  const Nest& root = anatomy.roots[0];
  Choices numbers;
  for (const Expr& axis : vector_axis_candidates(root, context)) numbers.push_back(vector_axis_number(root, axis));
  std::ranges::sort(numbers);
  return numbers;
}

Choices lane_counts(const Anatomy& anatomy, const Context& context) {
  return lanes_in(anatomy, context) > 8 ? Choices{0, 8} : Choices{};
}

Choices tile_widths(const Anatomy& anatomy, const Context& /*context*/) {
  return anatomy.contracts ? Choices{1, 2, 3, 4, 5, 6, 8} : Choices{1, 2, 4};
}

Choices tile_heights(const Anatomy& anatomy, const Context& context) {
  if (anatomy.contracts) return {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16};
  const bool has_rows = roles_in(anatomy, context).rows.size() > 1 || anatomy.roots[0].reduction();
  return reduces(anatomy) && has_rows ? Choices{1, 2, 4, 7, 8} : Choices{};
}

Choices unroll_factors(const Anatomy& anatomy, const Context& context) {
  const Exprs reduced = anatomy.roots[0].reduced_axes();
  if (reduced.empty()) return {};
  std::set<std::int64_t> factors{1, 2, 4};
  if (anatomy.contracts) factors.insert(8);
  // Whole windows, so that neighbouring rows share their loads.
  std::int64_t taps = 1;
  for (const Expr& axis : reduced | std::views::reverse) {
    taps *= context.typical_count({axis});
    if (taps <= 27) factors.insert(taps);
  }
  return {factors.begin(), factors.end()};
}

Choices matrix_or_not(const Anatomy& anatomy, const Context& context) {
  const Instruction* matrix = instruction_for(context, true);
  return on_or_off_if(anatomy.instruction != nullptr && matrix != nullptr && matrix != anatomy.instruction);
}

Choices loop_orders(const Anatomy& anatomy, const Context& /*context*/) {
  return anatomy.contracts && anatomy.roots[0].axes.size() > 1 ? Choices{0, 1, 2} : Choices{};
}

Choices strip_lengths(const Anatomy& anatomy, const Context& /*context*/) {
  return anatomy.contracts ? Choices{0, 2, 4, 8, 16} : Choices{};
}

Choices chunk_counts(const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kShortestChunk = 64;
  if (!anatomy.contracts) return {};
  return up_to({1, 2, 3, 4, 6, 8, 12, 16}, context.typical_count(anatomy.roots[0].reduced_axes()) / kShortestChunk);
}

Choices batch_parts(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts) return {};
  const Roles roles = roles_in(anatomy, context);
  return part_counts(roles.batch, roles.columns.empty() ? lanes_in(anatomy, context) : 1, context);
}

Choices row_parts(const Anatomy& anatomy, const Context& context) {
  return row_part_counts(reduces(anatomy) ? 4 : 16 * lanes_in(anatomy, context), anatomy, context);
}

Choices column_parts(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts) return {};
  const Exprs columns = axes_shared_with_locals(roles_in(anatomy, context).columns, anatomy.roots[0], anatomy);
  return part_counts(columns, lanes_in(anatomy, context), context);
}

Choices reduction_parts(const Anatomy& anatomy, const Context& context) {
  return up_to({1, 2, 4, 8, 16, 32, 64, 128}, most_reduction_parts(anatomy, context));
}

template <std::size_t kOperand>
Choices copy_or_not(const Anatomy& anatomy, const Context& context) {
  if (kOperand >= anatomy.operands.size()) return {};
  const Operand& operand = anatomy.operands[kOperand];
  // A conversion is a copy.
  if (anatomy.narrows &&
      (kOperand == position_of_weights(anatomy.operands, context) || converts_rows(anatomy, context)))
    return {};
  return on_or_off_if(!context.is_constant(operand.value) && can_copy(operand, anatomy));
}

Choices with_scattered_output(const Anatomy& anatomy, const Context& context) {
  return on_or_off_if(scattered_channels(anatomy, context).has_value());
}

Choices with_zero_padding(const Anatomy& anatomy, const Context& context) {
  return on_or_off_if(can_skip_padding(anatomy, context));
}

Choices with_weights(const Anatomy& anatomy, const Context& context) {
  const auto is_constant = [&](const Operand& operand) { return context.is_constant(operand.value); };
  return on_or_off_if(anatomy.contracts && std::ranges::any_of(anatomy.operands, is_constant));
}

Choices with_contraction(const Anatomy& anatomy, const Context& /*context*/) { return on_or_off_if(anatomy.contracts); }

Choices with_conversion(const Anatomy& anatomy, const Context& context) {
  return on_or_off_if(converts_rows(anatomy, context));
}

Choices with_producer(const Anatomy& anatomy, const Context& /*context*/) {
  return on_or_off_if(anatomy.producer.has_value());
}

}  // namespace

namespace decision {
constexpr Decision kVectorAxis{"vector.axis", 0, 64, vector_axes};
constexpr Decision kLanes{
    .name = "vector.lanes", .least = 0, .most = 64, .choices = lane_counts, .is_power_of_two = true};
constexpr Decision kVectors{"tile.vectors", 1, 16, tile_widths};
constexpr Decision kRows{"tile.rows", 1, 32, tile_heights};
constexpr Decision kUnroll{"unroll", 1, 64, unroll_factors};
constexpr Decision kMatrix{
    .name = "tile.matrix", .least = 0, .most = 1, .choices = matrix_or_not, .selects_variant = true};
constexpr Decision kTileOrder{"order.tiles", 0, 2, loop_orders};
constexpr Decision kStrip{"strip", 0, 1024, strip_lengths};
constexpr Decision kChunks{"chunks", 1, 256, chunk_counts};
constexpr Decision kBatchParts{"parts.batch", 1, kMostParts, batch_parts};
constexpr Decision kRowParts{"parts.rows", 1, kMostParts, row_parts};
constexpr Decision kColumnParts{"parts.columns", 1, kMostParts, column_parts};
constexpr Decision kReductionParts{"parts.reduction", 1, 1024, reduction_parts};
constexpr Decision kItemOrder{"order.items", 0, 2, loop_orders};
constexpr Decision kCopyFirst{"copy.first", 0, 1, copy_or_not<0>};
constexpr Decision kCopySecond{"copy.second", 0, 1, copy_or_not<1>};
constexpr Decision kCopyOutput{"copy.output", 0, 1, with_scattered_output};
constexpr Decision kSkipPadding{"skip.padding", 0, 1, with_zero_padding};
constexpr Decision kPrefetch{"prefetch", 0, 1, with_weights};
constexpr Decision kPrefetchData{"prefetch.data", 0, 1, with_contraction};
constexpr Decision kUnfused{"unfused", 0, 1, with_producer};
constexpr Decision kConvertOnce{"convert.once", 0, 1, with_conversion};
}  // namespace decision

Decision Decision::with(ChoicesFor other) const {
  Decision copy = *this;
  copy.choices = other;
  return copy;
}

std::optional<std::string> Decision::objection_to(std::int64_t value) const {
  if (value < least || value > most) return concat(name, " is ", value, ", but must be from ", least, " to ", most);
  if (is_power_of_two && (value == 1 || (value & (value - 1)) != 0))
    return concat(name, " must be 0, or a power of two from 2");
  return std::nullopt;
}

std::int64_t most_reduction_parts(const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kShortestPart = 256;
  constexpr std::int64_t kTermsWorthAnItem = 1 << 15;
  if (anatomy.roots.empty() || !anatomy.roots[0].reduction() || !anatomy.locals.empty() || anatomy.narrows) return 1;
  const Nest& root = anatomy.roots[0];
  const std::int64_t results = context.typical_count(root.axes);
  const std::int64_t steps = context.typical_count(root.reduced_axes());
  // Roughly what one register tile holds.
  const std::int64_t in_item =
      anatomy.contracts ? 4 * lanes_in(anatomy, context) *
                              std::min<std::int64_t>(context.typical_count(roles_in(anatomy, context).rows), 6)
                        : 4;
  const std::int64_t items = ceil_div(results, in_item);
  if (items >= context.target.threads) return 1;
  return std::max<std::int64_t>(std::min({ceil_div(2L * context.target.threads, items), steps / kShortestPart,
                                          results * steps / kTermsWorthAnItem}),
                                1);
}

Choices on_or_off_if(bool matters) { return matters ? Choices{0, 1} : Choices{}; }

Choices row_part_counts(std::int64_t smallest_part, const Anatomy& anatomy, const Context& context) {
  return part_counts(roles_in(anatomy, context).rows, smallest_part, context);
}

}  // namespace tilewright
