#include "schedules/instructions/words.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/analysis.h"

namespace tilewright {
namespace {

bool is_widened(const Expr& factor, DType byte) {
  return factor.op() == Op::kCast && factor.type() == DType::kInt32 && factor[0].type() == byte;
}

// One load for elements that lie side by side.
std::optional<Expr> wide_load(const Exprs& elements, DType wide) {
  const Expr& first = elements.front();
  const std::int64_t count = std::ssize(elements);
  if (count * bytes_of(first.type()) != bytes_of(wide) || first.op() != Op::kLoad) return std::nullopt;
  for (const auto& [position, element] : std::views::enumerate(elements)) {
    if (element != load(first.type(), first->id(), {first[0] + position})) return std::nullopt;
  }
  if (!floor_mod(first[0], count).is(0)) return std::nullopt;
  return load(wide, first->id(), {floor_div(first[0], count)});
}

bool choose_alike(const Exprs& elements) {
  return std::ranges::all_of(elements,
                             [&](const Expr& each) { return each.op() == Op::kSelect && each[0] == elements[0][0]; });
}

// Whether two conditions are the same, or compare one axis with bounds that no whole number lies between.
bool choose_same_side(const Expr& a, const Expr& b) {
  const Exprs axes = axes_in(a);
  if (a == b || axes.size() != 1 || axes_in(b) != axes || a.op() != Op::kLt || b.op() != Op::kLt) return a == b;
  const std::vector<std::int64_t> cuts = boundaries(a, axes[0]);
  const auto at_start = [&](const Expr& condition) { return substitute(condition, {{axes[0]->name, 0}}); };
  return cuts.size() == 3 && cuts == boundaries(b, axes[0]) && at_start(a) == at_start(b);
}

Exprs sides_of(const Exprs& selects, std::size_t operand) {
  return selects | std::views::transform([&](const Expr& each) { return each[operand]; }) | std::ranges::to<Exprs>();
}

// The word whose equal fields hold these bytes, lowest first.
Expr word_of(const Exprs& bytes, DType type) {
  const std::int64_t bits = 8 * bytes_of(type) / std::ssize(bytes);
  const Expr& first = bytes.front();
  if (bytes.size() > 1 && choose_alike(bytes))
    return select(first[0], word_of(sides_of(bytes, 1), type), word_of(sides_of(bytes, 2), type));
  if (bits == 8) {
    if (const std::optional<Expr> word = wide_load(bytes, type)) return *word;
  } else if (const std::optional<Expr> pair = wide_load(bytes, DType::kUInt16); pair && !is_signed(first.type())) {
    const Expr both = cast(type, *pair);
    return binary(Op::kAnd, binary(Op::kOr, both, binary(Op::kShiftLeft, both, 8)), 0x00ff00ff);
  }
  const auto field = [&](const Expr& byte) {
    const Expr value = cast(type, byte);
    return is_signed(byte.type()) ? binary(Op::kAnd, value, (1 << bits) - 1) : value;
  };
  Expr word = field(first);
  for (const auto& [position, byte] : std::views::enumerate(bytes) | std::views::drop(1)) {
    if (!byte.is(0)) word = binary(Op::kOr, word, binary(Op::kShiftLeft, field(byte), position * bits));
  }
  return word;
}

// Up to 2^24, floats count exactly.
Nest in_floats(const Nest& nest, const Expr& reduction) {
  constexpr std::int64_t kLongestExactSum = (1 << 24) / (kLargestInput * kLargestWeight);
  const Exprs axes = reduction_axes(reduction);
  if (product(extents_of(axes))->bounds.max > kLongestExactSum) return nest;
  const Expr& term = reduction[0];
  const Expr total = sum(axes, cast(DType::kFloat32, term[0][0]) * cast(DType::kFloat32, term[1][0]));
  return with_replaced(with_replaced(nest, cast(DType::kFloat32, reduction), total), reduction,
                       cast(DType::kInt32, total));
}

}  // namespace

const Instruction* instruction_for_bytes(const CpuTarget& target, bool only_matrix) {
  for (const Instruction& row : all_instructions()) {
    if (row.dot.sum == DType::kInt32 && (row.dot.is_matrix() || !only_matrix) && row.runs_on(target)) return &row;
  }
  return nullptr;
}

Dot dot_of_points(const Instruction& instruction) {
  Dot dot = instruction.dot;
  dot.m = dot.n = 1;
  return dot;
}

std::optional<Expr> word_in_memory(const Exprs& elements, DType word) {
  if (std::ranges::all_of(elements, [](const Expr& each) { return each.as_real() == 0; }))
    return Expr::integer(word, 0);
  // The pieces of a concatenation meet between two words if no word's elements can fall on both sides.
  if (!std::ranges::all_of(elements, [](const Expr& each) { return each.op() == Op::kSelect; }))
    return wide_load(elements, word);
  const auto agrees = [&](const Expr& each) { return choose_same_side(elements.front()[0], each[0]); };
  if (!std::ranges::all_of(elements, agrees)) return std::nullopt;
  const std::optional<Expr> yes = word_in_memory(sides_of(elements, 1), word);
  const std::optional<Expr> no = word_in_memory(sides_of(elements, 2), word);
  return yes && no ? std::optional(select(elements.front()[0], *yes, *no)) : std::nullopt;
}

Nest in_words(const Nest& nest, const Exprs& taps, const Instruction* instruction) {
  if (!is_contraction(nest.value())) return nest;
  const Expr reduction = nest.reduction().value();
  const Expr& term = reduction[0];
  if (!is_widened(term[0], DType::kUInt8) || !is_widened(term[1], DType::kInt8)) return nest;

  Exprs axes = reduction_axes(reduction);
  const auto can_group = [&](const Expr& axis) { return !std::ranges::contains(taps, axis); };
  const auto grouped = std::ranges::find_last_if(axes, can_group).begin();
  const std::int64_t group = instruction == nullptr ? 2 : instruction->dot.k;
  if (grouped == axes.end() || (axes.size() == 1 && extent_of(*grouped)->bounds.max <= group))
    return in_floats(nest, reduction);
  if (instruction == nullptr) return nest;

  Dot dot = dot_of_points(*instruction);
  if (dot.first == DType::kInt8) dot.first = DType::kUInt8;  // The register tile centres them.
  const Expr words = ceil_div(extent_of(*grouped), group);
  const Expr whole = std::exchange(*grouped, words.is(1) ? Expr(0) : axis((*grouped)->name, words));
  const auto word = [&](const Expr& byte) {
    Exprs bytes;
    for (std::int64_t position = 0; position < group; ++position) {
      const Expr step = *grouped * group + position;
      bytes.push_back(select(step < extent_of(whole), substitute(byte, {{whole->name, step}}), 0));
    }
    return word_of(bytes, dot.word);
  };
  return with_replaced(nest, reduction, sum(axes, dot(word(term[0][0]), word(term[1][0]))));
}

bool sums_shorts(const Nest& nest) {
  const Expr term = nest.reduction().value()[0];
  return term.op() == Op::kDot && dot_of(*term).first == DType::kInt16;
}

}  // namespace tilewright
