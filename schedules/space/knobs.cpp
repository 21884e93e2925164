#include "schedules/space/knobs.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/algebra.h"
#include "schedules/emit/operands.h"
#include "schedules/forms/forms.h"
#include "schedules/forms/winograd_patch.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Choices = std::vector<std::int64_t>;

struct Limits {
  const char* name;
  std::int64_t least;
  std::int64_t most;
};

constexpr std::array<Limits, 21> kLimits{{
    {decision::kVectorAxis, 0, 64},
    {decision::kLanes, 0, 64},
    {decision::kVectors, 1, 16},
    {decision::kRows, 1, 32},
    {decision::kUnroll, 1, 64},
    {decision::kTileOrder, 0, 2},
    {decision::kStrip, 0, 1024},
    {decision::kChunks, 1, 256},
    {decision::kBatchParts, 1, kMostParts},
    {decision::kRowParts, 1, kMostParts},
    {decision::kColumnParts, 1, kMostParts},
    {decision::kItemOrder, 0, 2},
    {decision::kCopyFirst, 0, 1},
    {decision::kCopySecond, 0, 1},
    {decision::kPrefetch, 0, 1},
    {decision::kPrefetchData, 0, 1},
    {decision::kProducerRows, 1, 32},
    {decision::kProducerVectors, 1, 16},
    {decision::kProducerOrder, 0, 2},
    {decision::kUnfused, 0, 1},
    {decision::kWinogradTile, 2, kLargestWinogradTile},
}};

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

bool reduces(const Anatomy& anatomy) { return anatomy.roots[0].reduction() || !anatomy.locals.empty(); }

void add_contraction_knobs(const std::string& form, const Anatomy& anatomy, const Context& context,
                           std::vector<Knob>& knobs) {
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  const std::int64_t lanes = context.lanes_for(root.value().type());
  const bool is_winograd = form == form::kWinograd;
  const bool has_weights =
      std::ranges::any_of(anatomy.operands, [&](const Operand& o) { return context.is_constant(o.value); });
  knobs.push_back(
      {decision::kColumnParts, part_counts(axes_shared_with_locals(roles.columns, root, anatomy), lanes, context)});
  knobs.push_back({decision::kPrefetch, has_weights ? Choices{0, 1} : Choices{0}});
  knobs.push_back({decision::kPrefetchData, {0, 1}});
  if (is_winograd) {
    knobs.push_back({decision::kWinogradTile, distinct_winograd_tiles(anatomy)});
    if (has_fixed_extents(roles.rows)) knobs.push_back({decision::kUnfused, {0, 1}});
    knobs.push_back({decision::kTileOrder, {0, 1}});
    knobs.push_back({decision::kItemOrder, {0, 1}});
    return;
  }
  if (form == form::kPaired) {
    knobs.push_back({decision::kUnfused, {0, 1}});
  } else {
    Choices axes;
    for (const Expr& axis : vector_axis_candidates(root, context)) axes.push_back(vector_axis_number(root, axis));
    std::ranges::sort(axes);
    knobs.push_back({decision::kVectorAxis, axes});
  }
  knobs.push_back({decision::kBatchParts, part_counts(roles.batch, roles.columns.empty() ? lanes : 1, context)});
  const Choices orders = root.axes.size() > 1 ? Choices{0, 1, 2} : Choices{0};
  knobs.push_back({decision::kTileOrder, orders});
  knobs.push_back({decision::kItemOrder, orders});
  knobs.push_back({decision::kStrip, {0, 2, 4, 8, 16}});
  constexpr std::int64_t kShortestChunk = 64;
  knobs.push_back(
      {decision::kChunks, up_to({1, 2, 3, 4, 6, 8, 12, 16}, context.typical_count(roles.reduced) / kShortestChunk)});
}

}  // namespace

std::vector<Knob> knobs_of(const std::string& form, const Anatomy& anatomy, const Context& context) {
  if (anatomy.roots.empty() || (form == form::kWinograd && !suits_winograd(anatomy, context))) return {};
  if (form == form::kPaired && !suits_pairs(anatomy, context)) return {};
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  const std::int64_t lanes = context.lanes_for(root.value().type());
  const bool has_rows = roles.rows.size() > (anatomy.contracts ? 0 : 1) || root.reduction();
  const std::int64_t smallest_part = anatomy.contracts || reduces(anatomy) ? 4 : 16 * lanes;

  std::vector<Knob> knobs{
      {decision::kLanes, lanes > 8 ? Choices{0, 8} : Choices{0}},
      {decision::kVectors, anatomy.contracts ? Choices{1, 2, 3, 4, 5, 6, 8} : Choices{1, 2, 4}},
      {decision::kRowParts, part_counts(roles.rows, form == form::kWinograd ? 32 : smallest_part, context)},
  };
  if (reduces(anatomy) && has_rows) {
    knobs.push_back({decision::kRows, anatomy.contracts ? Choices{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16}
                                                        : Choices{1, 2, 4, 7, 8}});
  }
  if (form == form::kPaired) {
    knobs.push_back({decision::kUnroll, {kStepsWithPair, 2 * kStepsWithPair, 4 * kStepsWithPair}});
  } else if (root.reduction()) {
    std::set<std::int64_t> unrolls{1, 2, 4};
    if (anatomy.contracts) unrolls.insert(8);
    // Whole windows, so that neighbouring rows share their loads.
    std::int64_t taps = 1;
    for (auto axis = roles.reduced.rbegin(); axis != roles.reduced.rend() && form == form::kDirect; ++axis) {
      taps *= context.typical_count({*axis});
      if (taps <= 27) unrolls.insert(taps);
    }
    knobs.push_back({decision::kUnroll, {unrolls.begin(), unrolls.end()}});
  }
  if (form == form::kDirect) {
    for (const auto& [operand, name] :
         std::views::zip(anatomy.operands, std::array{decision::kCopyFirst, decision::kCopySecond})) {
      if (!context.is_constant(operand.value) && can_copy(operand, anatomy)) knobs.push_back({name, {0, 1}});
    }
  }
  if (anatomy.producer) {
    knobs.push_back({decision::kProducerRows, {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14}});
    knobs.push_back({decision::kProducerVectors, {1, 2, 3, 4, 5, 6}});
    knobs.push_back({decision::kProducerOrder, {1, 2}});
    knobs.push_back({decision::kUnfused, {0, 1}});
  }
  if (anatomy.contracts) add_contraction_knobs(form, anatomy, context, knobs);
  std::erase_if(knobs, [](const Knob& knob) { return knob.choices.size() < 2; });
  return knobs;
}

bool fits_registers(const Schedule& schedule, const Anatomy& anatomy, const Context& context) {
  const std::int64_t rows = schedule.get(decision::kRows, 1);
  const std::int64_t vectors = schedule.get(decision::kVectors, 1);
  constexpr std::int64_t kMostInstructionsInStep = 320;
  if (rows * vectors * schedule.get(decision::kUnroll, 1) > kMostInstructionsInStep) return false;
  // A pair holds the weights of both its steps, a row's two inputs, and their two sums.
  if (schedule.form == form::kPaired) return (rows + 2) * vectors + 4 <= context.target.vector_registers;
  // One row needs no register for an operand; more rows hold every vector of one factor, and a broadcast of the other.
  const auto fits = [&](std::int64_t height, std::int64_t width, bool contracts) {
    return height * width + (contracts && height > 1 ? width + 1 : 2) <= context.target.vector_registers;
  };
  return fits(rows, vectors, anatomy.contracts) &&
         fits(schedule.get(decision::kProducerRows, 1), schedule.get(decision::kProducerVectors, 1), true);
}

std::optional<std::string> objection_to(const std::string& name, std::int64_t value) {
  const auto* limits = std::ranges::find(kLimits, name, &Limits::name);
  if (limits == kLimits.end()) return concat("there is no decision '", name, "'");
  if (value < limits->least || value > limits->most) {
    return concat(name, " is ", value, ", but must be from ", limits->least, " to ", limits->most);
  }
  if (name == decision::kLanes && (value == 1 || (value & (value - 1)) != 0))
    return concat(name, " must be 0, or a power of two from 2");
  return std::nullopt;
}

}  // namespace tilewright
