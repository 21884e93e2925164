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

// One load for bytes that lie side by side.
std::optional<Expr> wide_load(const Exprs& bytes, DType wide) {
  const Expr& first = bytes.front();
  if (std::ssize(bytes) != bytes_of(wide) || first.op() != Op::kLoad) return std::nullopt;
  for (const auto& [position, byte] : std::views::enumerate(bytes)) {
    if (byte != load(first.type(), first->id(), {first[0] + position})) return std::nullopt;
  }
  if (!floor_mod(first[0], bytes_of(wide)).is(0)) return std::nullopt;
  return load(wide, first->id(), {floor_div(first[0], bytes_of(wide))});
}

// The word whose equal fields hold these bytes, lowest first.
Expr word_of(const Exprs& bytes, DType type) {
  const std::int64_t bits = 8 * bytes_of(type) / std::ssize(bytes);
  const Expr& first = bytes.front();
  const auto chooses_alike = [&](const Expr& byte) { return byte.op() == Op::kSelect && byte[0] == first[0]; };
  if (bytes.size() > 1 && std::ranges::all_of(bytes, chooses_alike)) {
    const auto side = [&](std::size_t operand) {
      const auto chosen = bytes | std::views::transform([&](const Expr& byte) { return byte[operand]; });
      return word_of(std::ranges::to<Exprs>(chosen), type);
    };
    return select(first[0], side(1), side(2));
  }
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

  // A nest says what one point is. The register tile regroups points into the instruction's blocks, and centres bytes.
  Dot dot = instruction->dot;
  dot.m = dot.n = 1;
  if (dot.first == DType::kInt8) dot.first = DType::kUInt8;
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
