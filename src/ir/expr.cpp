#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/algebra.h"
#include "ir/dot.h"
#include "ir/fold.h"
#include "ir/rewrite.h"
#include "support/error.h"
#include "support/half.h"
#include "support/hash.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::int32_t kLargestTreeSize = 1 << 29;

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) { return Rng(std::rotl(hash, 23) ^ value).next(); }

bool is_constant(const Expr& expr) { return expr.op() == Op::kConstant; }

// Ranks operands for type promotion. A non-constant wins, and a constant with a C++ literal's type loses.
int claim_to_type(const Expr& expr) {
  if (!is_constant(expr)) return 3;
  return expr.type() == DType::kInt64 ? 0 : (expr.type() == DType::kFloat64 ? 1 : 2);
}

std::pair<Expr, Expr> with_one_type(const Expr& a, const Expr& b) {
  if (a.type() == b.type()) return {a, b};
  if (!is_constant(a) && !is_constant(b)) {
    throw InternalError(concat("an operator mixes ", name_of(a.type()), " and ", name_of(b.type())));
  }
  if (claim_to_type(a) >= claim_to_type(b)) return {a, cast(a.type(), b)};
  return {cast(b.type(), a), b};
}

std::optional<Expr> simplify_logic(Op op, const Expr& a, const Expr& b) {
  if (op != Op::kAnd && op != Op::kOr) return std::nullopt;
  const bool absorbing = op == Op::kOr;
  if (is_constant(a)) return a.is(0) != absorbing ? a : b;
  if (is_constant(b)) return b.is(0) != absorbing ? b : a;
  return a == b ? std::optional(a) : std::nullopt;
}

// Whether an int64 formula of sizes stays within int32 at any plausible sizes, as an extent does and a hash does not.
bool is_plausible_in_int32(const Expr& size) {
  constexpr std::int64_t kLargestFactor = 1 << 19;
  constexpr std::int64_t kLargestOffset = 1 << 30;
  return !size->is_data && !(size.op() == Op::kSum && has_large_terms(*size, kLargestFactor, kLargestOffset));
}

// Shape arithmetic that an exporter wrote in int32, as int64.
std::optional<Expr> widened_size(const Expr& narrow) {
  constexpr int kLargestFormula = 1000;
  if (is_constant(narrow)) return fold_cast(DType::kInt64, narrow);
  std::optional<Expr> wide;
  if (narrow.op() == Op::kCast && narrow[0].type() == DType::kInt64) {
    wide = narrow[0];
  } else if (narrow.op() >= Op::kAdd && narrow.op() <= Op::kMax && narrow->tree_size <= kLargestFormula) {
    const std::optional<Expr> a = widened_size(narrow[0]);
    const std::optional<Expr> b = widened_size(narrow[1]);
    if (a && b) wide = binary(narrow.op(), *a, *b);
  }
  return wide && is_plausible_in_int32(*wide) ? wide : std::nullopt;
}

Expr math_of(MathFunction function, Exprs arguments) {
  const DType type = arguments[0].type();
  check(is_float(type), "a maths function takes floats");
  if (std::ranges::all_of(arguments, is_constant)) {
    return Expr::real(type, math_table()[std::to_underlying(function)](arguments[0]->real, arguments.back()->real));
  }
  return Expr(ExprNode{
      .op = Op::kMath, .type = type, .operands = std::move(arguments), .integer = std::to_underlying(function)});
}

// Logs store kernels' fingerprints, in which the dot products of four bytes and of two shorts are operators of their
// own.
std::uint64_t hash_of_operator(const ExprNode& node) {
  constexpr Dot kOfBytes{DType::kUInt8, DType::kInt8, DType::kInt32, DType::kInt32, 1, 1, 4};
  constexpr Dot kOfShorts{DType::kInt16, DType::kInt16, DType::kInt32, DType::kInt32, 1, 1, 2};
  const std::uint64_t kind = std::to_underlying(node.op) << 8 | std::to_underlying(node.type);
  if (node.op == Op::kDot && dot_of(node) == kOfBytes) return mixed(kind, 0);
  if (node.op == Op::kDot && dot_of(node) == kOfShorts) return mixed(kind + (1 << 8), 0);
  return mixed(kind, node.integer);
}

}  // namespace

Expr::Expr(ExprNode node) {
  node.hash = mixed(hash_of_operator(node), std::bit_cast<std::uint64_t>(node.real));
  node.kinds = std::uint64_t{1} << std::to_underlying(node.op);
  node.names = 0;
  node.tree_size = 1;
  if (!node.name.empty()) {
    const std::uint64_t name = hash_text(node.name);
    node.hash = mixed(node.hash, name);
    node.names = std::uint64_t{1} << (name % 64);
  }
  for (const Expr& operand : node.operands) {
    node.hash = mixed(node.hash, operand->hash);
    node.kinds |= operand->kinds;
    node.names |= operand->names;
  }
  for (const Expr& operand : node.operands) {
    const bool is_leaf = is_of_sizes(*operand) && !is_of_sizes(node);
    if (node.op != Op::kAxis)
      node.tree_size = std::min(node.tree_size + (is_leaf ? 1 : operand->tree_size), kLargestTreeSize);
  }
  for (const std::int64_t coefficient : node.coefficients) node.hash = mixed(node.hash, coefficient);
  node.is_data = is_data(node);
  node.bounds = node.type == DType::kInt64 ? bounds_of(node) : Interval{};
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

Expr Expr::integer(DType type, std::int64_t value) {
  if (type == DType::kInt64) {
    // Small constants are interned, since the search makes millions.
    constexpr std::int64_t kShared = 256;
    static thread_local const Exprs kSmall = [] {
      Exprs small;
      for (std::int64_t i = -kShared; i <= kShared; ++i) small.emplace_back(ExprNode{.integer = i});
      return small;
    }();
    return value >= -kShared && value <= kShared ? kSmall[value + kShared] : Expr(ExprNode{.integer = value});
  }
  if (is_float(type)) return real(type, static_cast<double>(value));
  const int unused_bits = 64 - 8 * static_cast<int>(bytes_of(type));
  const std::uint64_t high = static_cast<std::uint64_t>(value) << unused_bits;
  const std::int64_t wrapped =
      is_signed(type) ? static_cast<std::int64_t>(high) >> unused_bits : static_cast<std::int64_t>(high >> unused_bits);
  return Expr(ExprNode{.type = type, .integer = type == DType::kBool ? std::int64_t{value != 0} : wrapped});
}

Expr Expr::real(DType type, double value) {
  if (type == DType::kBool) return value != 0;
  if (!is_float(type)) {
    return integer(type, std::abs(value) < 0x1p64 ? static_cast<std::int64_t>(static_cast<__int128>(value)) : 0);
  }
  if (type != DType::kFloat64) value = static_cast<float>(value);
  if (is_half(type)) value = widen_half(type, narrow_to_half(type, static_cast<float>(value)));
  return Expr(ExprNode{.type = type, .real = value});
}

std::optional<std::int64_t> Expr::as_integer() const {
  return is_constant(*this) && !is_float(type()) ? std::optional(node_->integer) : std::nullopt;
}

std::optional<double> Expr::as_real() const {
  if (!is_constant(*this)) return std::nullopt;
  return is_float(type()) ? node_->real : fold_cast(DType::kFloat64, *this)->real;
}

// Operands are compared by hash alone, which keeps this O(1) on graphs with shared subexpressions.
bool Expr::operator==(const Expr& other) const {
  if (node_ == other.node_) return true;
  const auto hash_of = [](const Expr& operand) { return operand->hash; };
  return node_->hash == other->hash && node_->op == other->op && node_->integer == other->integer &&
         std::ranges::equal(node_->operands, other->operands, {}, hash_of, hash_of);
}

Expr size_symbol(std::string name) { return Expr(ExprNode{.op = Op::kSize, .name = std::move(name)}); }

Expr axis(std::string name, const Expr& extent) {
  check(extent.type() == DType::kInt64, "an extent is an int64");
  return Expr(ExprNode{.op = Op::kAxis, .operands = {extent}, .name = std::move(name)});
}

Expr load(DType type, int tensor, Exprs indices) {
  check(std::ranges::all_of(indices, [](const Expr& index) { return index.type() == DType::kInt64; }),
        "an index is an int64");
  return Expr(ExprNode{.op = Op::kLoad, .type = type, .operands = std::move(indices), .integer = tensor});
}

Expr checked_index(const Expr& index, const Expr& extent) {
  if ((0 <= index && index < extent).is(1)) return index;
  return Expr(ExprNode{.op = Op::kChecked, .operands = {index, extent}});
}

Expr reduce(Reducer reducer, const Exprs& axes, const Expr& value) {
  Bindings unit_axes;
  Exprs operands{value};
  for (const Expr& axis : axes) {
    if (axis.op() != Op::kAxis) continue;
    if (extent_of(axis).is(0)) return identity_of(reducer, value.type());
    if (extent_of(axis).is(1)) {
      unit_axes.emplace(axis->name, 0);
    } else {
      operands.push_back(axis);
    }
  }
  operands[0] = substitute(value, unit_axes);
  if (operands.size() == 1) return operands[0];
  return Expr(ExprNode{.op = Op::kReduce,
                       .type = value.type(),
                       .operands = std::move(operands),
                       .integer = std::to_underlying(reducer)});
}

Expr identity_of(Reducer reducer, DType type) {
  if (reducer == Reducer::kSum || reducer == Reducer::kProduct)
    return Expr::integer(type, reducer == Reducer::kSum ? 0 : 1);
  const bool highest = reducer == Reducer::kMin;
  if (is_float(type)) return Expr::real(type, highest ? INFINITY : -INFINITY);
  if (!is_signed(type)) return Expr::integer(type, highest ? -1 : 0);
  const std::int64_t largest = Interval{}.max >> (64 - 8 * bytes_of(type));
  return Expr::integer(type, highest ? largest : -largest - 1);
}

Op operator_of(Reducer reducer) {
  constexpr std::array kOperators{Op::kAdd, Op::kMul, Op::kMin, Op::kMax};
  return kOperators[std::to_underlying(reducer)];
}

Expr combine(Reducer reducer, const Expr& a, const Expr& b) { return binary(operator_of(reducer), a, b); }

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  check(condition.type() == DType::kBool, "a condition is a bool");
  const auto [yes, no] = with_one_type(if_true, if_false);
  if (is_constant(condition)) return condition.is(0) ? no : yes;
  if (yes == no) return yes;
  return Expr(ExprNode{.op = Op::kSelect, .type = yes.type(), .operands = {condition, yes, no}});
}

Expr cast(DType type, const Expr& value) {
  if (value.type() == type) return value;
  if (is_constant(value)) return fold_cast(type, value);
  if (type == DType::kInt64 && value.type() == DType::kInt32 && !reads_memory(value) && !value->contains(Op::kAxis)) {
    if (const std::optional<Expr> size = widened_size(value)) return *size;
  }
  return Expr(ExprNode{.op = Op::kCast, .type = type, .operands = {value}});
}

Expr bitcast(DType type, const Expr& value) {
  check(bytes_of(type) == bytes_of(value.type()), "a bitcast keeps the size");
  if (value.type() == type) return value;
  if (is_constant(value) && type != DType::kString && value.type() != DType::kString) return fold_bitcast(type, value);
  return Expr(ExprNode{.op = Op::kBitcast, .type = type, .operands = {value}});
}

Expr unary(Op op, const Expr& value) {
  const bool rounds = op == Op::kFloor || op == Op::kCeil || op == Op::kRound;
  if (rounds && !is_float(value.type())) return value;
  if (is_constant(value)) return fold_unary(op, value);
  if (op == Op::kNeg && value.type() == DType::kInt64) return 0 - value;
  if (op == Op::kNot && value.op() == Op::kNot) return value[0];
  if (op == Op::kAbs && value->bounds.min >= 0) return value;
  return Expr(ExprNode{.op = op, .type = value.type(), .operands = {value}});
}

Expr binary(Op op, const Expr& a, const Expr& b) {
  if (a.type() != b.type()) {
    const auto [left, right] = with_one_type(a, b);
    return binary(op, left, right);
  }
  if (is_constant(a) && is_constant(b)) return fold_binary(op, a, b);
  if (a.type() == DType::kInt64) {
    if (std::optional<Expr> simpler = simplify_index_operator(op, a, b)) return *std::move(simpler);
  } else if (a.type() == DType::kBool) {
    if (std::optional<Expr> simpler = simplify_logic(op, a, b)) return *std::move(simpler);
  } else if ((op == Op::kMul || op == Op::kDiv) && b.as_real() == 1) {
    return a;
  } else if ((op == Op::kMul && a.as_real() == 1) || (op == Op::kAdd && a.is(0))) {
    return b;
  } else if ((op == Op::kAdd || op == Op::kSub) && b.is(0)) {
    return a;
  }
  const bool compares = op == Op::kEq || op == Op::kLt || op == Op::kLe;
  return Expr(ExprNode{.op = op, .type = compares ? DType::kBool : a.type(), .operands = {a, b}});
}

Expr math(MathFunction function, const Expr& x) { return math_of(function, {x}); }

Expr math(MathFunction function, const Expr& x, const Expr& y) {
  const auto [first, second] = with_one_type(x, y);
  return math_of(function, {first, second});
}

Expr product(const Exprs& factors) {
  return std::ranges::fold_left(factors, Expr(1), [](const Expr& a, const Expr& b) { return a * b; });
}

}  // namespace tilewright
