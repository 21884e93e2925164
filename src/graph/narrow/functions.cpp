#include "graph/narrow/functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>

#include "graph/dataflow.h"
#include "ir/approximations.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

// Minimax fits, lowest power first: 2^x on [-1/2, 1/2] to a relative 1e-4, and erf to 4e-6.
constexpr std::array kPowerOfTwo{1.0F, 6.93282949e-01F, 2.42211256e-01F, 5.50090316e-02F};
constexpr std::array kErfNumerator{1.12836108F, 1.56670166e-01F, 4.2855911e-02F, 7.26489075e-04F};
constexpr std::array kErfDenominator{1.0F, 4.72112403e-01F, 9.5385841e-02F, 9.11266579e-03F};
constexpr float kErfLimit = 3.45F;

// e^(sign * x) as two factors. The second is a power of two, which is zero or infinite where x is clamped.
std::pair<Expr, Expr> exponential(const Expr& x, float sign) {
  constexpr float kBiasedRounder = kRounder + kExponentBias;
  const float scale = sign * std::numbers::log2e_v<float>;
  const Expr bounded = sign > 0 ? clamp(x, -88.0F, 88.7F) : clamp(x, -88.7F, 80.0F);
  const Expr rounded = bounded * scale + kBiasedRounder;
  return {polynomial(bounded * scale + (kBiasedRounder - rounded), kPowerOfTwo),
          bitcast(DType::kFloat32, binary(Op::kShiftLeft, bitcast(DType::kInt32, rounded), kMantissaBits))};
}

Expr times_sigmoid(const Expr& factor, const Expr& x) {
  const auto [fraction, power] = exponential(x, -1);
  return factor / (fraction * power + 1);
}

Expr cheaper(const Expr& value) {
  return rewrite(value, [](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kLoad) return part;
    if (part.type() != DType::kFloat32) return std::nullopt;
    if (part.op() == Op::kSigmoid) return times_sigmoid(1, cheaper(part[0]));
    if (part.op() == Op::kMul && part[1].op() == Op::kSigmoid)
      return times_sigmoid(cheaper(part[0]), cheaper(part[1][0]));
    if (part.op() != Op::kMath) return std::nullopt;
    if (part->function() == MathFunction::kErf)
      return saturating(without_division(cheaper(part[0])), kErfLimit, kErfNumerator, kErfDenominator);
    if (part->function() != MathFunction::kExp) return std::nullopt;
    const auto [fraction, power] = exponential(cheaper(part[0]), 1);
    return fraction * power;
  });
}

// If a root only ever divides, as a normalisation's does, its stage holds the inverse, which multiplies.
void invert_divisor(Task& task, std::size_t position) {
  const auto id = static_cast<int>(task.inputs.size() + position);
  const Expr root = task.stages[position].body;
  if (root.op() != Op::kSqrt || root.type() != DType::kFloat32) return;
  std::vector<Stage> stages = task.stages;
  for (Stage& reader : stages | std::views::drop(position + 1)) {
    for (const Expr& divisor : loads_of(reader.body, id)) {
      const auto without = [&](this const auto& self, const Expr& body, const Expr& factor) -> Expr {
        return rewrite(body, [&](const Expr& part) -> std::optional<Expr> {
          if (part.op() != Op::kDiv || part[1] != divisor) return std::nullopt;
          return self(part[0], factor) * factor;
        });
      };
      if (std::ranges::contains(loads_of(without(reader.body, 2.0F), id), divisor)) return;
      reader.body = without(reader.body, divisor);
    }
  }
  stages[position].body = 1 / root;
  task.stages = std::move(stages);
}

}  // namespace

Task with_cheaper_functions(Task task) {
  for (std::size_t position = 0; position + 1 < task.stages.size(); ++position) invert_divisor(task, position);
  for (Stage& stage : task.stages) stage.body = cheaper(stage.body);
  return task;
}

bool has_costly_functions(const Task& task) {
  return !std::ranges::equal(task.stages, with_cheaper_functions(task).stages, {}, &Stage::body, &Stage::body);
}

}  // namespace tilewright
