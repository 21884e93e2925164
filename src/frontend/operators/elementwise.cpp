// Operators that make each element from the same element of their inputs.
#include <cmath>
#include <numbers>

#include "frontend/operators/storage_types.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

using Formula = Expr (*)(const Node& node, const Expr& x);
using BinaryFormula = Expr (*)(const Node& node, const Expr& a, const Expr& b);

void add_unary(OperatorTable& table, std::string op_type, Formula formula) {
  table.add(std::move(op_type), [formula](const Node& node) {
    return mapped(node, node.input(0), [&](const Expr& x) { return formula(node, x); });
  });
}

void add_binary(OperatorTable& table, std::string op_type, BinaryFormula formula) {
  table.add(std::move(op_type), [formula](const Node& node) {
    return mapped(node, node.inputs(), [&](const Exprs& x) { return formula(node, x[0], x[1]); });
  });
}

Tensor folded(const Node& node, Op op) {
  Tensor total = node.input(0);
  for (const Tensor& operand : node.inputs(1)) total = combined(node, op, total, operand);
  return total;
}

Expr gelu(const Node& node, const Expr& x) {
  if (node.choice("approximate", {"none", "tanh"}) == "none") return (erf(x / std::numbers::sqrt2) + 1) * x * 0.5;
  return (tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1) * x * 0.5;
}

// x * tanh(log(1 + e^x)) with one exponential. Past 20 the fraction is 1.
Expr mish(const Node& /*node*/, const Expr& x) {
  const Expr power = exp(min(x, 20));
  const Expr n = power * (power + 2);
  return x * (n / (n + 2));
}

Expr leaky_by_element(const Node& node, const Expr& x, const Expr& slope) {
  // Old-style broadcasting shows in other operators' `broadcast` attribute, but PRelu has none.
  if (node.opset() < 7)
    node.fail_with_fix("before opset 7 its slope broadcasts differently", "export the model at opset 7 or later");
  return x * select(x < 0, slope, 1);
}

Expr selu(const Node& node, const Expr& x) {
  return select(x > 0, x, (exp(x) - 1) * node.real("alpha", 1.67326319F)) * node.real("gamma", 1.05070102F);
}

Expr shrink(const Node& node, const Expr& x) {
  const Expr real = is_float(x.type()) ? x : cast(DType::kFloat64, x);
  const float bias = node.real("bias", 0);
  const float threshold = node.real("lambd", 0.5F);
  return cast(x.type(), select(real < -threshold, real + bias, select(real > threshold, real - bias, 0)));
}

Expr sign(const Node& /*node*/, const Expr& x) {
  const bool has_negatives = is_float(x.type()) || is_signed(x.type());
  return select(x > 0, 1, has_negatives ? select(x < 0, -1, x) : x);
}

// It reads float16 after rounding, and not widened, since models use it to detect overflow of that type.
Tensor lower_is_inf(const Node& node) {
  return mapped(node, node.input(0), [&](const Expr& x) {
    const Expr real = as_number(node, x);
    return (Expr(node.flag("detect_positive", true)) && eq(real, INFINITY)) ||
           (Expr(node.flag("detect_negative", true)) && eq(real, -INFINITY));
  });
}

Expr modulo(const Node& node, const Expr& a, const Expr& b) {
  const bool truncates = node.flag("fmod");
  if (!is_float(a.type())) return truncates ? a - a / b * b : floor_mod(a, b);
  Expr rest = math(MathFunction::kFmod, a, b);
  if (truncates) return rest;
  if (node.opset() < 28) node.fail("before opset 28, floats need the attribute fmod=1");
  // The result has the divisor's sign, even if it is zero.
  return select(eq(rest, 0), select(b < 0, -abs(rest), abs(rest)), select(eq(rest < 0, b < 0), rest, rest + b));
}

// Near zero, where the subtraction would cancel, it is a Taylor series.
Expr exp_minus_one(const Node& /*node*/, const Expr& x) {
  Expr series = Expr::real(x.type(), 1);
  for (int power = x.type() == DType::kFloat64 ? 15 : 9; power > 1; --power) series = series * (x * (1.0 / power)) + 1;
  return select(abs(x) < 0.5, x * series, exp(x) - 1);
}

Expr swish(const Node& node, const Expr& x) { return x * sigmoid(x * node.real("alpha", 1)); }

// The activation is a stage of its own, as where exporters write the two operators, so that both give the same tasks.
void add_gated(OperatorTable& table, std::string op_type, Formula activation) {
  table.add(std::move(op_type), [activation](const Node& node) {
    require_shape(node, node.input(1), node.input(0).shape, "the linear input");
    const Tensor gate = mapped(node, node.input(0), [&](const Expr& x) { return activation(node, x); });
    return node.compute(gate.shape, [&](const Exprs& i) { return gate(i) * node.input(1)(i); });
  });
}

// Equal strings have the same handle.
Expr equal(const Node& /*node*/, const Expr& a, const Expr& b) {
  return a.type() == DType::kString ? eq(bitcast(DType::kInt64, a), bitcast(DType::kInt64, b)) : eq(a, b);
}

Expr power(const Expr& base, const Expr& exponent, std::optional<double> known) {
  constexpr double kMostFactors = 8;
  const bool is_real = is_float(base.type());
  if (known == 0.5 && is_real) return sqrt(base);
  if (known && *known == std::floor(*known) && std::abs(*known) <= kMostFactors && (is_real || *known >= 0)) {
    Expr result = Expr::integer(base.type(), 1);
    for (int factor = 0; factor < std::abs(*known); ++factor) result = result * base;
    return *known < 0 ? 1 / result : result;
  }
  const DType type = is_real ? base.type() : DType::kFloat64;
  return cast(base.type(), math(MathFunction::kPow, cast(type, base), cast(type, exponent)));
}

Tensor lower_pow(const Node& node) {
  const Tensor& exponent = node.input(1);
  const auto known = product(exponent.shape).is(1) ? scalar_of(node, exponent).as_real() : std::nullopt;
  return mapped(node, node.inputs(), [&](const Exprs& x) { return power(x[0], x[1], known); });
}

Tensor lower_clip(const Node& node) {
  const auto bound = [&](std::string_view attribute, int input) -> std::optional<Expr> {
    if (node.has_input(input)) return scalar_of(node, node.input(input));
    if (node.has_attribute(attribute)) return node.real(attribute);
    return std::nullopt;
  };
  const std::optional<Expr> low = bound("min", 1);
  const std::optional<Expr> high = bound("max", 2);
  return mapped(node, node.input(0), [&](const Expr& x) {
    const Expr raised = low ? max(x, *low) : x;
    return high ? min(raised, *high) : raised;
  });
}

Values lower_dropout(const Node& node) {
  node.ignore("ratio");
  node.ignore("seed");
  node.ignore_input(1);  // The ratio matters only in training.
  if (node.has_input(2)) {
    const Expr drops = node.has_input(1) ? ne(as_number(node, scalar_of(node, node.input(1))), 0) : Expr(true);
    node.require(!(scalar_of(node, node.input(2)) && drops),
                 "dropping elements at random, as in training, is not supported");
  }
  const Tensor& x = node.input(0);
  if (!node.has_output(1)) return x;
  const Expr kept = Expr::integer(node.opset() < 10 ? x.type : DType::kBool, 1);
  return Tensors{x, node.compute(x.shape, [&](const Exprs&) { return Expr(kept); })};
}

void add_functions(OperatorTable& table) {
  using enum MathFunction;
  const std::initializer_list<std::pair<const char*, MathFunction>> functions{
      {"Acos", kAcos}, {"Acosh", kAcosh}, {"Asin", kAsin}, {"Asinh", kAsinh}, {"Atan", kAtan}, {"Atanh", kAtanh},
      {"Cos", kCos},   {"Cosh", kCosh},   {"Erf", kErf},   {"Exp", kExp},     {"Log", kLog},   {"Log1p", kLog1p},
      {"Sin", kSin},   {"Sinh", kSinh},   {"Tan", kTan},   {"Tanh", kTanh}};
  for (const auto& [op_type, function] : functions) {
    table.add(op_type, [function](const Node& node) {
      return mapped(node, node.input(0), [&](const Expr& x) {
        return cast(x.type(), math(function, is_float(x.type()) ? x : cast(DType::kFloat64, x)));
      });
    });
  }
}

void add_primitives(OperatorTable& table) {
  using enum Op;
  const std::initializer_list<std::pair<const char*, Op>> of_one{
      {"Abs", kAbs}, {"BitwiseNot", kNot}, {"Ceil", kCeil},       {"Floor", kFloor}, {"Neg", kNeg},
      {"Not", kNot}, {"Round", kRound},    {"Sigmoid", kSigmoid}, {"Sqrt", kSqrt}};
  for (const auto& [op_type, op] : of_one) {
    table.add(op_type, [op](const Node& node) {
      return mapped(node, node.input(0), [&](const Expr& x) { return unary(op, x); });
    });
  }
  const std::initializer_list<std::pair<const char*, Op>> of_several{
      {"Add", kAdd}, {"And", kAnd}, {"BitwiseAnd", kAnd}, {"BitwiseOr", kOr}, {"BitwiseXor", kXor},
      {"Div", kDiv}, {"Less", kLt}, {"LessOrEqual", kLe}, {"Max", kMax},      {"Min", kMin},
      {"Mul", kMul}, {"Or", kOr},   {"Sub", kSub},        {"Sum", kAdd},      {"Xor", kXor}};
  for (const auto& [op_type, op] : of_several) table.add(op_type, [op](const Node& node) { return folded(node, op); });
}

void add_activations(OperatorTable& table) {
  add_unary(table, "Celu", [](const Node& node, const Expr& x) {
    const float alpha = node.real("alpha", 1);
    return max(x, 0) + min((exp(x / alpha) - 1) * alpha, 0);
  });
  add_unary(table, "Elu",
            [](const Node& node, const Expr& x) { return select(x < 0, (exp(x) - 1) * node.real("alpha", 1), x); });
  add_gated(table, "GeGLU", gelu);
  add_unary(table, "Gelu", gelu);
  add_unary(table, "HardSigmoid", [](const Node& node, const Expr& x) {
    return clamp(x * node.real("alpha", 0.2F) + node.real("beta", 0.5F), 0, 1);
  });
  add_unary(table, "HardSwish", [](const Node&, const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); });
  add_unary(table, "LeakyRelu",
            [](const Node& node, const Expr& x) { return select(x < 0, x * node.real("alpha", 0.01F), x); });
  add_unary(table, "Mish", mish);
  add_binary(table, "PRelu", leaky_by_element);
  add_unary(table, "Relu", [](const Node&, const Expr& x) { return max(x, 0); });
  add_unary(table, "Selu", selu);
  add_unary(table, "Shrink", shrink);
  add_unary(table, "Softplus",
            [](const Node&, const Expr& x) { return max(x, 0) + math(MathFunction::kLog1p, exp(-abs(x))); });
  add_unary(table, "Softsign", [](const Node&, const Expr& x) { return x / (abs(x) + 1); });
  add_unary(table, "Swish", swish);
  add_gated(table, "SwiGLU", swish);
  add_unary(table, "ThresholdedRelu",
            [](const Node& node, const Expr& x) { return select(x > node.real("alpha", 1), x, 0); });
}

}  // namespace

void add_elementwise_operators(OperatorTable& table) {
  add_functions(table);
  add_primitives(table);
  add_activations(table);
  add_unary(table, "Expm1", exp_minus_one);
  table.add("IsInf", lower_is_inf, Halves::kKept);
  add_unary(table, "IsNaN", [](const Node& node, const Expr& x) {
    const Expr real = as_number(node, x);
    return ne(real, real);
  });
  add_unary(table, "Reciprocal", [](const Node&, const Expr& x) { return 1 / x; });
  add_unary(table, "Sign", sign);
  add_binary(table, "BitShift", [](const Node& node, const Expr& x, const Expr& bits) {
    return binary(node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::kShiftLeft : Op::kShiftRight, x, bits);
  });
  add_binary(table, "Equal", equal);
  add_binary(table, "Greater", [](const Node&, const Expr& a, const Expr& b) { return a > b; });
  add_binary(table, "GreaterOrEqual", [](const Node&, const Expr& a, const Expr& b) { return a >= b; });
  add_binary(table, "Mod", modulo);
  table.add("Clip", lower_clip);
  table.add("Dropout", lower_dropout, Halves::kMoved);
  table.add("Mean", [](const Node& node) {
    return mapped(node, folded(node, Op::kAdd), [&](const Expr& total) { return total / node.input_count(); });
  });
  table.add("Pow", lower_pow);
  table.add(
      "Where",
      [](const Node& node) {
        return mapped(node, node.inputs(), [](const Exprs& x) { return select(x[0], x[1], x[2]); });
      },
      Halves::kMoved);
}

}  // namespace tilewright::frontend
