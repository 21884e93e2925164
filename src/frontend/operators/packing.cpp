// Pack and Unpack. Neighbouring codes are the digits of a group, and the groups are a stream of bits, lowest first.
#include <bit>
#include <numeric>

#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

constexpr DType kWide = DType::kUInt64;

struct Grouping {
  std::int64_t radix = 0;
  Dims place_values;  // One for each digit.
  std::int64_t bits = 0;

  std::int64_t size() const { return std::ssize(place_values); }
  Expr groups(const Expr& codes) const { return ceil_div(codes, size()); }
  Expr words(const Expr& codes, DType word) const { return ceil_div(groups(codes) * bits, 8 * bytes_of(word)); }
};

Grouping grouping_of(const Node& node) {
  if (node.has_attribute("bits") == (node.has_attribute("radix") || node.has_attribute("group_size")))
    node.fail("it needs either the attribute 'bits', or 'radix' and 'group_size'");
  if (node.has_attribute("bits")) {
    const std::int64_t bits = node.integer("bits");
    if (bits < 1 || bits > 8) node.fail("the attribute 'bits' is ", bits, ", but must be from 1 to 8");
    return {std::int64_t{1} << bits, {1}, bits};
  }
  Grouping grouping{node.integer("radix")};
  const std::int64_t size = node.integer("group_size");
  if (grouping.radix < 2 || grouping.radix > 256 || size < 1)
    node.fail("the attribute 'radix' must be from 2 to 256, and 'group_size' positive");
  std::int64_t values = 1;
  for (; grouping.size() < size; values *= grouping.radix) {
    if (values > std::numeric_limits<std::int64_t>::max() / grouping.radix)
      node.fail("a group of ", size, " digits of radix ", grouping.radix, " does not fit in an int64");
    grouping.place_values.push_back(values);
  }
  grouping.bits = std::bit_width(static_cast<std::uint64_t>(values - 1));
  return grouping;
}

// Reads fields of `from` bits along an axis as a stream, and cuts that into `count` fields of `to` bits.
Tensor recut(const Node& node, const Tensor& x, int axis, std::int64_t from, std::int64_t to, const Expr& count) {
  // A field starts a multiple of the two widths' common divisor into an old one.
  const std::int64_t most_overlapped = (from - std::gcd(from, to) + to + from - 1) / from;
  return node.compute(replaced(x.shape, axis, count), [&](const Exprs& i) {
    const Expr first = floor_div(i[axis] * to, from);
    const Expr skipped = floor_mod(i[axis] * to, from);
    const auto old = [&](std::int64_t next) { return cast(kWide, x(replaced(i, axis, first + next))); };
    Expr field = binary(Op::kShiftRight, old(0), cast(kWide, skipped));
    for (std::int64_t next = 1; next < most_overlapped; ++next) {
      const Expr bits = select(first + next < x.extent(axis), old(next), 0);
      field = field || binary(Op::kShiftLeft, bits, cast(kWide, next * from - skipped));
    }
    return field && static_cast<std::int64_t>((std::uint64_t{1} << to) - 1);
  });
}

Tensor lower_pack(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), -1);
  const DType word = node.element_type("output_type", DType::kUInt8);
  if (word != DType::kUInt8 && word != DType::kUInt32) node.fail("the attribute 'output_type' must be uint8 or uint32");
  const Grouping grouping = grouping_of(node);
  const Expr& count = x.extent(axis);
  const Tensor groups = node.compute(replaced(x.shape, axis, grouping.groups(count)), [&](const Exprs& i) {
    Expr group = Expr::integer(kWide, 0);
    for (std::int64_t digit = 0; digit < grouping.size(); ++digit) {
      const Expr at = i[axis] * grouping.size() + digit;
      group = group + select(at < count, cast(kWide, x(replaced(i, axis, at))), 0) * grouping.place_values[digit];
    }
    return group;
  });
  const Tensor words = recut(node, groups, axis, grouping.bits, 8 * bytes_of(word), grouping.words(count, word));
  return converted(node.builder(), words, word);
}

Tensor lower_unpack(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), -1);
  const Grouping grouping = grouping_of(node);
  const Expr count = size_of(node, scalar_of(node, node.input(1)));
  node.require(eq(x.extent(axis), grouping.words(count, x.type)), "axis ", axis, " of ", x,
               " does not have the length that the count of codes needs");
  const Tensor groups = recut(node, x, axis, 8 * bytes_of(x.type), grouping.bits, grouping.groups(count));
  if (grouping.size() == 1) return converted(node.builder(), groups, DType::kUInt8);
  const Tensor place_values = node.builder().constant(list_array(grouping.place_values));
  return node.compute(replaced(x.shape, axis, count), [&](const Exprs& i) {
    const Expr group = groups(replaced(i, axis, floor_div(i[axis], grouping.size())));
    const Expr place_value = cast(kWide, place_values({floor_mod(i[axis], grouping.size())}));
    return cast(DType::kUInt8, floor_mod(group / place_value, grouping.radix));
  });
}

}  // namespace

void add_packing_operators(OperatorTable& table) {
  table.add("Pack", lower_pack);
  table.add("Unpack", lower_unpack);
}

}  // namespace tilewright::frontend
