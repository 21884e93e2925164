#include "ir/interpreter_lanes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "support/arithmetic.h"
#include "support/error.h"
#include "support/half.h"

namespace tilewright::lanes {
namespace {

using Bits = std::uint64_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_real(DType type) { return is_float(type) && !is_half(type); }
Word word_of(double value) { return std::bit_cast<Word>(value); }

// Applies `function` to each lane, read as `In`. A result of type double becomes its bits.
template <typename In, typename Function>
Operation each(Function function) {
  return [function](Word* out, const Word* a, const Word* b, int count) {
    for (int lane = 0; lane < count; ++lane) {
      const auto result = function(std::bit_cast<In>(a[lane]), std::bit_cast<In>(b[lane]));
      if constexpr (std::is_floating_point_v<decltype(result)>) {
        out[lane] = word_of(result);
      } else {
        out[lane] = static_cast<Word>(result);
      }
    }
  };
}

Operation then(Operation first, Operation second) {
  return [first = std::move(first), second = std::move(second)](Word* out, const Word* a, const Word* b, int count) {
    first(out, a, b, count);
    second(out, out, out, count);
  };
}

// Truncates and extends 64 bits, as a type that is held as an integer wraps.
Operation wrap_to(DType type) {
  if (type == DType::kBool) return each<Word>([](Word a, Word) { return a != 0; });
  const auto spare = 64 - 8 * bytes_of(type);
  if (is_signed(type)) return each<Word>([spare](Word a, Word) { return (a << spare) >> spare; });
  return each<Bits>([spare](Bits a, Bits) { return (a << spare) >> spare; });
}

Operation round_to(DType type) {
  if (type == DType::kFloat64) return each<double>([](double a, double) { return a; });
  if (type == DType::kFloat32) return each<double>([](double a, double) { return static_cast<float>(a); });
  return each<double>([type](double a, double) { return narrow_to_half(type, static_cast<float>(a)); });
}

Operation real_operation(const Expr& node) {
  const auto rounded = [single = node.type() == DType::kFloat32](auto function) {
    if (!single) return each<double>(function);
    return each<double>([function](double a, double b) { return static_cast<float>(function(a, b)); });
  };
  switch (node.op()) {
    case Op::kAdd:
      return rounded(std::plus{});
    case Op::kSub:
      return rounded(std::minus{});
    case Op::kMul:
      return rounded(std::multiplies{});
    case Op::kDiv:
      return rounded(std::divides{});
    case Op::kMin:
      return reduction_step(Reducer::kMin, node.type());
    case Op::kMax:
      return reduction_step(Reducer::kMax, node.type());
    case Op::kEq:
      return each<double>(std::equal_to{});
    case Op::kLt:
      return each<double>(std::less{});
    case Op::kLe:
      return each<double>(std::less_equal{});
    case Op::kNeg:
      return each<double>([](double a, double) { return -a; });
    case Op::kAbs:
      return each<double>([](double a, double) { return std::abs(a); });
    case Op::kFloor:
      return each<double>([](double a, double) { return std::floor(a); });
    case Op::kCeil:
      return each<double>([](double a, double) { return std::ceil(a); });
    case Op::kRound:
      return each<double>([](double a, double) { return std::nearbyint(a); });
    case Op::kSqrt:
      return rounded([](double a, double) { return std::sqrt(a); });
    case Op::kSigmoid:
      return rounded([](double a, double) { return 1 / (1 + std::exp(-a)); });
    case Op::kMath:
      return rounded(math_table()[static_cast<std::size_t>(node->function())]);
    default:
      throw InternalError("the operation is not defined on floats");
  }
}

// The operations whose result depends on the sign. `T` is Word or Bits.
template <typename T>
Operation ordered_operation(Op op) {
  switch (op) {
    case Op::kDiv:
      return each<T>([](T a, T b) -> Bits {
        if (b == 0) return 0;
        return std::is_signed_v<T> && b == static_cast<T>(-1) ? -static_cast<Bits>(a) : a / b;
      });
    case Op::kFloorDiv:
      if (std::is_unsigned_v<T>) return ordered_operation<T>(Op::kDiv);
      return each<Word>([](Word a, Word b) { return floor_div(a, b); });
    case Op::kFloorMod:
      if (std::is_unsigned_v<T>) return each<Bits>([](Bits a, Bits b) { return b == 0 ? 0 : a % b; });
      return each<Word>([](Word a, Word b) { return floor_mod(a, b); });
    case Op::kMin:
      return each<T>([](T a, T b) { return std::min(a, b); });
    case Op::kMax:
      return each<T>([](T a, T b) { return std::max(a, b); });
    case Op::kLt:
      return each<T>(std::less{});
    case Op::kLe:
      return each<T>(std::less_equal{});
    case Op::kAbs:
      return each<T>([](T a, T) { return std::max<T>(a, 0) - static_cast<Bits>(std::min<T>(a, 0)); });
    case Op::kShiftRight:
      return each<T>([](T a, T b) { return static_cast<Bits>(b) < 64 ? a >> b : (a >> 63) >> 1; });
    default:
      throw InternalError("the operation is not defined on integers");
  }
}

// In 64 bits, so the result is yet to be wrapped.
Operation wide_integer_operation(Op op, DType type) {
  switch (op) {
    case Op::kAdd:
      return each<Bits>(std::plus{});
    case Op::kSub:
      return each<Bits>(std::minus{});
    case Op::kMul:
      return each<Bits>(std::multiplies{});
    case Op::kEq:
      return each<Bits>(std::equal_to{});
    case Op::kAnd:
      return each<Bits>(std::bit_and{});
    case Op::kOr:
      return each<Bits>(std::bit_or{});
    case Op::kXor:
      return each<Bits>(std::bit_xor{});
    case Op::kNot:
      return each<Bits>([all = type == DType::kBool ? 1 : ~Bits{0}](Bits a, Bits) { return a ^ all; });
    case Op::kNeg:
      return each<Bits>([](Bits a, Bits) { return -a; });
    case Op::kShiftLeft:
      return each<Bits>([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
    default:
      return is_signed(type) ? ordered_operation<Word>(op) : ordered_operation<Bits>(op);
  }
}

Operation integer_operation(Op op, DType operands, DType result) {
  Operation wide = wide_integer_operation(op, operands);
  return bytes_of(result) == 8 ? wide : then(std::move(wide), wrap_to(result));
}

// Going to float32 through double would round twice.
template <typename T>
Operation integer_to_real(DType to) {
  if (to == DType::kFloat64) return each<T>([](T a, T) { return static_cast<double>(a); });
  return then(each<T>([](T a, T) { return static_cast<float>(a); }), round_to(to));
}

Operation cast_operation(DType from, DType to) {
  if (is_half(from)) {
    return then(each<Word>([from](Word a, Word) { return widen_half(from, static_cast<std::uint16_t>(a)); }),
                cast_operation(DType::kFloat32, to));
  }
  if (!is_float(from)) {
    if (!is_float(to)) return wrap_to(to);
    return is_signed(from) ? integer_to_real<Word>(to) : integer_to_real<Bits>(to);
  }
  if (is_float(to)) return round_to(to);
  if (to == DType::kBool) return each<double>([](double a, double) { return a != 0; });
  const auto truncate = [](double a, double) -> Bits {
    if (!(a >= -0x1p63 && a < 0x1p64)) return 0;
    return a < 0 ? static_cast<Word>(a) : static_cast<Bits>(a);
  };
  return then(each<double>(truncate), wrap_to(to));
}

Operation bitcast_operation(DType from, DType to) {
  if (from == to) return each<Word>([](Word a, Word) { return a; });
  if (to == DType::kFloat32) {
    return each<Word>([](Word a, Word) { return std::bit_cast<float>(static_cast<std::uint32_t>(a)); });
  }
  if (from != DType::kFloat32) return wrap_to(to);
  return then(each<double>([](double a, double) { return std::bit_cast<std::uint32_t>(static_cast<float>(a)); }),
              wrap_to(to));
}

// Calls `use` with a value of the C++ type in which memory holds `type`.
template <typename Use>
auto with_storage(DType type, Use use) {
  if (type == DType::kFloat32) return use(float{});
  switch (bytes_of(type)) {
    case 1:
      return is_signed(type) ? use(std::int8_t{}) : use(std::uint8_t{});
    case 2:
      return is_signed(type) ? use(std::int16_t{}) : use(std::uint16_t{});
    case 4:
      return is_signed(type) ? use(std::int32_t{}) : use(std::uint32_t{});
    default:
      return use(Word{});
  }
}

template <typename T>
bool gather(Word* out, const std::byte* data, Word offset, const Word* offsets, int count) {
  const T* elements = reinterpret_cast<const T*>(data);
  bool complete = true;
  for (int lane = 0; lane < count; ++lane) {
    if ((offset | offsets[lane]) < 0) {
      out[lane] = 0;
      complete = false;
    } else if constexpr (std::is_same_v<T, float>) {
      out[lane] = word_of(elements[offset + offsets[lane]]);
    } else {
      out[lane] = elements[offset + offsets[lane]];  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
    }
  }
  return complete;
}

}  // namespace

Word constant_word(const Expr& constant) {
  if (is_half(constant.type())) return narrow_to_half(constant.type(), static_cast<float>(constant->real));
  return is_float(constant.type()) ? word_of(constant->real) : constant->integer;
}

Operation operation_of(const Expr& node) {
  const DType operands = node[0].type();
  if (node.op() == Op::kCast) return cast_operation(operands, node.type());
  if (node.op() == Op::kBitcast) return bitcast_operation(operands, node.type());
  check(!is_half(operands), "16-bit floats have no arithmetic");
  return is_real(operands) ? real_operation(node) : integer_operation(node.op(), operands, node.type());
}

Operation reduction_step(Reducer reducer, DType type) {
  check(!is_half(type), "16-bit floats have no arithmetic");
  const bool real = is_real(type);
  switch (reducer) {
    case Reducer::kSum:
      return real ? each<double>(std::plus{}) : wide_integer_operation(Op::kAdd, type);
    case Reducer::kProduct:
      return real ? each<double>(std::multiplies{}) : wide_integer_operation(Op::kMul, type);
    case Reducer::kMin:
      return real ? each<double>([](double a, double b) { return a < b || std::isnan(a) ? a : b; })
                  : wide_integer_operation(Op::kMin, type);
    case Reducer::kMax:
      return real ? each<double>([](double a, double b) { return a > b || std::isnan(a) ? a : b; })
                  : wide_integer_operation(Op::kMax, type);
  }
  throw InternalError("unknown reducer");
}

Word reduction_start(Reducer reducer, DType type) {
  if (reducer == Reducer::kSum) return 0;
  if (reducer == Reducer::kProduct) return is_real(type) ? word_of(1) : 1;
  const bool highest = reducer == Reducer::kMin;
  if (is_real(type)) return word_of(highest ? kInfinity : -kInfinity);
  const Bits ones = type == DType::kBool ? 1 : ~Bits{0} >> (64 - 8 * bytes_of(type));
  if (is_signed(type)) return static_cast<Word>(highest ? ones >> 1 : ~(ones >> 1));
  return static_cast<Word>(highest ? ones : 0);
}

Operation finish_reduction(DType type) { return is_real(type) ? round_to(type) : wrap_to(type); }

Gather gather_of(DType type) {
  return with_storage(type, []<typename T>(T) -> Gather { return gather<T>; });
}

void store(DType type, std::byte* data, const Word* values, int count) {
  with_storage(type, [&]<typename T>(T) {
    std::transform(values, values + count, reinterpret_cast<T*>(data), [](Word value) {
      if constexpr (std::is_same_v<T, float>) {
        return static_cast<float>(std::bit_cast<double>(value));
      } else {
        return static_cast<T>(value);
      }
    });
  });
}

}  // namespace tilewright::lanes
