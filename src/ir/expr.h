// Immutable expressions: sizes, indices and element values alike.
//
// Expressions are simplified as they are built, and int64 arithmetic is kept in one canonical form, so `==` (which
// compares structure) recognises equal sizes. The other comparison operators build boolean expressions. A constant
// operand takes the type of the other one; any other mix of types needs a cast.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/core/kernel_abi.h"
#include "support/dtype.h"

namespace tilewright {

// The 16-bit floats allow only loads, casts and selects. Integers wrap, and dividing by zero gives zero.
// The numbers enter task keys, so a new operator goes at the end.
enum class Op : std::uint8_t {
  kConstant,
  kSize,     // A named size, fixed while a kernel runs, and never negative.
  kAxis,     // A named index in [0, operand 0).
  kLoad,     // The element of tensor `id` at the operands.
  kReduce,   // Operand 0 combined by `reducer` over the remaining operands, which are axes.
  kChecked,  // Operand 0, an index from data. Outside [0, operand 1) it is zero, and the kernel reports an error.
  kSelect,   // Evaluates only the branch that it takes, so the other may hold a load that is out of bounds.
  kCast,     // Float to integer truncates; what does not fit gives an unspecified value. To bool is `!= 0`.
  kBitcast,  // Between types of equal size.
  kSum,      // `integer` plus the operands times their `coefficients`: all int64 addition takes this form.
  kAdd,
  kSub,
  kMul,
  kDiv,       // Integers truncate.
  kFloorDiv,  // Integers only.
  kFloorMod,  // Integers only. Has the sign of the divisor.
  kMin,       // NaN if either operand is.
  kMax,       // NaN if either operand is.
  kEq,
  kLt,
  kLe,
  kAnd,  // This and the next three are logical on bool and bitwise on integers.
  kOr,
  kXor,
  kNot,
  kShiftLeft,   // Shifts by the type's width or more shift every bit out.
  kShiftRight,  // Arithmetic on signed types.
  kNeg,
  kAbs,
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // Ties go to even.
  kSigmoid,
  kMath,  // `function` of one or two operands. In float32, all but fmod are vector arithmetic.
  // Only in loop programs:
  kVariable,     // A named register of `lanes` lanes.
  kRead,         // Buffer `id` at offset operand 0, in units of the type read, or zero where operand 1 is false.
  kAcrossLanes,  // The lanes of operand 0 combined by `reducer`.
  kDot,          // Products of the narrow numbers packed in two words, summed. See ir/dot.h.
  kShuffle,      // Lanes of the operands. `coefficients` hold an operand's position and its lane, for each lane.
};

enum class Reducer : std::uint8_t { kSum, kProduct, kMin, kMax };

// Both ends are included.
struct Interval {
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

struct ExprNode;

class Expr {
 public:
  Expr() : Expr(0) {}
  // NOLINTBEGIN(google-explicit-constructor): numbers read as numbers in formulas.
  template <std::integral T>
  Expr(T value)
      : Expr(integer(std::same_as<T, bool> ? DType::kBool : DType::kInt64, static_cast<std::int64_t>(value))) {}
  Expr(float value) : Expr(real(DType::kFloat32, value)) {}
  Expr(double value) : Expr(real(DType::kFloat64, value)) {}
  // NOLINTEND(google-explicit-constructor)

  // Takes the node as it is, without simplifying.
  explicit Expr(ExprNode node);

  // Constants of any type, converted as a cast would. For an opaque type, `integer` takes the bits.
  static Expr integer(DType type, std::int64_t value);
  static Expr real(DType type, double value);

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  const Expr& operator[](std::size_t operand) const;
  Op op() const;
  DType type() const;

  std::optional<std::int64_t> as_integer() const;  // If this is an integer or bool constant.
  std::optional<double> as_real() const;           // If this is a numeric constant.
  bool is(std::int64_t value) const { return as_integer() == value; }

  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;

struct ExprNode {
  Op op = Op::kConstant;
  DType type = DType::kInt64;
  Exprs operands;
  std::int64_t integer = 0;  // The value, or for other kinds of node one of the views below.
  double real = 0;
  std::string name;
  std::vector<std::int64_t> coefficients;

  // Derived when the node is made.
  std::uint64_t hash = 0;
  std::uint64_t kinds = 0;  // One bit for each Op here or below.
  std::uint64_t names = 0;  // A Bloom filter of the names here or below.
  Interval bounds;          // For int64.
  // The nodes that it would have with nothing shared, up to a cap: this can double with each operator. An axis counts
  // as one, and so does a formula of sizes within a formula of elements.
  std::int32_t tree_size = 1;
  bool is_data = false;  // It is no index or size, so its arithmetic may overflow. See ir/algebra.h.

  int id() const { return static_cast<int>(integer); }
  int lanes() const { return static_cast<int>(integer); }
  Reducer reducer() const { return static_cast<Reducer>(integer); }
  MathFunction function() const { return static_cast<MathFunction>(integer); }
  bool contains(Op kind) const { return ((kinds >> static_cast<int>(kind)) & 1) != 0; }
};

inline const Expr& Expr::operator[](std::size_t operand) const { return node_->operands[operand]; }
inline Op Expr::op() const { return node_->op; }
inline DType Expr::type() const { return node_->type; }

Expr size_symbol(std::string name);
// Axes are told apart by name. One of extent 1 is still an axis.
Expr axis(std::string name, const Expr& extent);
inline const Expr& extent_of(const Expr& axis) { return axis[0]; }
Expr load(DType type, int tensor, Exprs indices);
Expr checked_index(const Expr& index, const Expr& extent);

// Over no elements, a reduction gives its identity: 0, 1, or the type's highest or lowest value (infinite for floats).
Expr reduce(Reducer reducer, const Exprs& axes, const Expr& value);
inline Expr sum(const Exprs& axes, const Expr& value) { return reduce(Reducer::kSum, axes, value); }
Expr identity_of(Reducer reducer, DType type);
Op operator_of(Reducer reducer);
Expr combine(Reducer reducer, const Expr& a, const Expr& b);

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr cast(DType type, const Expr& value);
Expr bitcast(DType type, const Expr& value);
Expr unary(Op op, const Expr& value);
Expr binary(Op op, const Expr& a, const Expr& b);
Expr math(MathFunction function, const Expr& x);
Expr math(MathFunction function, const Expr& x, const Expr& y);

inline Expr operator+(const Expr& a, const Expr& b) { return binary(Op::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return binary(Op::kSub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return binary(Op::kMul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return binary(Op::kDiv, a, b); }
inline Expr operator-(const Expr& a) { return unary(Op::kNeg, a); }
inline Expr floor_div(const Expr& a, const Expr& b) { return binary(Op::kFloorDiv, a, b); }
inline Expr floor_mod(const Expr& a, const Expr& b) { return binary(Op::kFloorMod, a, b); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
inline Expr min(const Expr& a, const Expr& b) { return binary(Op::kMin, a, b); }
inline Expr max(const Expr& a, const Expr& b) { return binary(Op::kMax, a, b); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return min(max(x, low), high); }

inline Expr operator!(const Expr& a) { return unary(Op::kNot, a); }
inline Expr operator&&(const Expr& a, const Expr& b) { return binary(Op::kAnd, a, b); }
inline Expr operator||(const Expr& a, const Expr& b) { return binary(Op::kOr, a, b); }
inline Expr eq(const Expr& a, const Expr& b) { return binary(Op::kEq, a, b); }
inline Expr ne(const Expr& a, const Expr& b) { return !eq(a, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return binary(Op::kLt, a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return binary(Op::kLe, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

inline Expr abs(const Expr& x) { return unary(Op::kAbs, x); }
inline Expr sqrt(const Expr& x) { return unary(Op::kSqrt, x); }
inline Expr sigmoid(const Expr& x) { return unary(Op::kSigmoid, x); }
inline Expr exp(const Expr& x) { return math(MathFunction::kExp, x); }
inline Expr erf(const Expr& x) { return math(MathFunction::kErf, x); }
inline Expr tanh(const Expr& x) { return math(MathFunction::kTanh, x); }

Expr product(const Exprs& factors);

std::ostream& operator<<(std::ostream& out, const Expr& expr);

}  // namespace tilewright

template <>
struct std::hash<tilewright::Expr> {
  std::size_t operator()(const tilewright::Expr& expr) const { return expr->hash; }
};
