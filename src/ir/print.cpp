// Text forms of the IR, for people. Nothing parses or stores them.
#include <array>
#include <ostream>
#include <string_view>
#include <utility>

#include "ir/algebra.h"
#include "ir/dot.h"
#include "ir/kernel.h"
#include "ir/stage.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 4> kReducerNames{"sum", "product", "min", "max"};
constexpr std::array<std::string_view, kMathFunctionCount> kFunctionNames{
    "exp", "erf",  "tanh", "log",  "log1p", "pow",  "fmod",  "sin",   "cos",
    "tan", "asin", "acos", "atan", "sinh",  "cosh", "asinh", "acosh", "atanh"};
// From Op::kAdd on. Words are printed as calls, and symbols infix.
constexpr std::array<std::string_view, 24> kOperatorNames{
    "+", "-", "*",   "/",  "//", "%",   "min", "max",  "==",    "<",    "<=",    "&",
    "|", "^", "not", "<<", ">>", "neg", "abs", "sqrt", "floor", "ceil", "round", "sigmoid"};

std::string_view operator_name(Op op) { return kOperatorNames[std::to_underlying(op) - std::to_underlying(Op::kAdd)]; }

bool is_infix(const Expr& expr) {
  if (expr.op() == Op::kSum) return true;
  return expr.op() >= Op::kAdd && expr.op() <= Op::kSigmoid && std::isalpha(operator_name(expr.op())[0]) == 0;
}

// Shared subexpressions are printed each time, so text could grow exponentially. Sizes go into the messages of
// libraries, and everything else is printed only for those who work on the compiler.
bool is_too_long_to_print(const Expr& expr) { return expr->tree_size > (is_of_sizes(*expr) ? 40 : 10'000); }

std::string bracketed(const Expr& expr) { return is_infix(expr) ? concat("(", expr, ")") : concat(expr); }

void print_sum(std::ostream& out, const Expr& sum) {
  for (std::size_t i = 0; i < sum->operands.size(); ++i) {
    const std::int64_t coefficient = sum->coefficients[i];
    if (i > 0 || coefficient < 0) out << (i == 0 ? "-" : (coefficient < 0 ? " - " : " + "));
    if (std::abs(coefficient) != 1) out << std::abs(coefficient) << "*";
    out << (sum[i].op() == Op::kMul ? concat(sum[i]) : bracketed(sum[i]));
  }
  if (sum->integer != 0) out << (sum->integer < 0 ? " - " : " + ") << std::abs(sum->integer);
}

std::string guard_text(const Expr& guard) { return guard.is(1) ? "" : concat(" if ", guard); }

void print(std::ostream& out, const Statements& statements, int depth) {
  const std::string indent(static_cast<std::size_t>(depth) * 2, ' ');
  for (const Statement& statement : statements) {
    out << indent;
    std::visit(Overloaded{
                   [&](const For& s) {
                     out << "for " << s.axis << " in " << s.begin << " .. " << s.end << ":\n";
                     print(out, s.body, depth + 1);
                   },
                   [&](const If& s) {
                     out << "if " << s.condition << ":\n";
                     print(out, s.then, depth + 1);
                     if (!s.otherwise.empty()) out << indent << "else:\n";
                     print(out, s.otherwise, depth + 1);
                   },
                   [&](const Assign& s) { out << s.target << " = " << s.value << "\n"; },
                   [&](const Store& s) {
                     out << "b" << s.buffer << "[" << s.offset << "] = " << s.value << guard_text(s.guard) << "\n";
                   },
                   [&](const Prefetch& s) { out << "prefetch b" << s.buffer << "[" << s.offset << "]\n"; },
                   [&](const ClearTile& s) { out << "tile" << s.tile << " = 0\n"; },
                   [&](const MoveTile& s) {
                     const std::string tile = concat("tile", s.tile);
                     const std::string rows = concat("b", s.buffer, "[", s.offset, ", rows ", s.stride, " apart]");
                     out << (s.direction == MoveTile::kLoad ? concat(tile, " = ", rows) : concat(rows, " = ", tile))
                         << "\n";
                   },
                   [&](const MultiplyTiles& s) {
                     out << "tile" << s.sums << " += product_" << name_of(s.dot.first) << "(tile" << s.first << ", tile"
                         << s.second << ")\n";
                   },
               },
               statement);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Expr& expr) {
  if (is_too_long_to_print(expr)) return out << "...";
  const auto call = [&](std::string_view name) -> std::ostream& {
    return out << name << "(" << join(expr->operands, ", ") << ")";
  };
  switch (expr.op()) {
    case Op::kConstant:
      if (expr.type() == DType::kBool) return out << (expr.is(0) ? "false" : "true");
      return is_float(expr.type()) ? out << expr->real : out << expr->integer;
    case Op::kSize:
    case Op::kAxis:
    case Op::kVariable:
      return out << expr->name;
    case Op::kDot: {
      const Dot dot = dot_of(*expr);
      return call(concat("dot_", int{dot.m}, "x", int{dot.n}, "x", dot.k, "_", name_of(dot.first)));
    }
    case Op::kShuffle: {
      std::vector<std::string> lanes;
      for (const auto& [vector, number] : lanes_taken_by(expr)) lanes.push_back(concat(vector, ".", number));
      return out << "{" << join(lanes, ", ") << "}";
    }
    case Op::kLoad:
      return out << "t" << expr->id() << "[" << join(expr->operands, ", ") << "]";
    case Op::kRead:
      return out << "b" << expr->id() << "[" << expr[0] << guard_text(expr[1]) << "]";
    case Op::kReduce:
      out << kReducerNames[std::to_underlying(expr->reducer())] << "(";
      for (std::size_t i = 1; i < expr->operands.size(); ++i) out << expr[i] << " < " << extent_of(expr[i]) << ", ";
      return out << expr[0] << ")";
    case Op::kAcrossLanes:
      return call(concat(kReducerNames[std::to_underlying(expr->reducer())], "_of_lanes"));
    case Op::kChecked:
      return call("checked");
    case Op::kSelect:
      return call("select");
    case Op::kCast:
      return call(name_of(expr.type()));
    case Op::kBitcast:
      return call(concat("bits_as_", name_of(expr.type())));
    case Op::kMath:
      return call(kFunctionNames[std::to_underlying(expr->function())]);
    case Op::kSum:
      print_sum(out, expr);
      return out;
    default:
      if (!is_infix(expr)) return call(operator_name(expr.op()));
      return out << bracketed(expr[0]) << " " << operator_name(expr.op()) << " " << bracketed(expr[1]);
  }
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  return out << name_of(type.element) << "[" << join(type.shape, ",") << "]";
}

std::ostream& operator<<(std::ostream& out, const Kernel& kernel) {
  constexpr std::array<std::string_view, 5> kRoles{"input", "output", "packed", "temporary", "scratch"};
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    out << "b" << i << ": " << kRoles[std::to_underlying(buffer.role)] << " "
        << TensorType{buffer.type, {buffer.elements}} << "\n";
  }
  for (const auto* phases : {&kernel.prepare, &kernel.run}) {
    for (const Phase& phase : *phases) {
      out << (phases == &kernel.prepare ? "at build time, " : "") << "parallel for " << phase.item << " in 0 .. "
          << phase.item_count() << ":\n";
      print(out, phase.body, 1);
    }
  }
  return out;
}

}  // namespace tilewright
