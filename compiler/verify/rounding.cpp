#include "compiler/verify/rounding.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <unordered_set>

#include "compiler/cpu/compile.h"
#include "compiler/draws.h"
#include "graph/dataflow.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

constexpr const char* kRoundingKey = "tilewright.rounding";
constexpr std::string_view kQuantised = "quantised";

// In steps of a quantiser. The errors of float32 sums reach about this far.
constexpr double kNudge = 0x1p-9;
// Either error is a single draw of a noise.
constexpr double kMostTimesTheNoise = 2;
// A library cannot be built again, so there is only this to go by.
constexpr double kLargestLikelyError = 0.1;

// The stages that depend on the inputs. The roundings of weights are the same everywhere.
void for_each_variable_stage(Graph& graph, const std::function<void(Step&, const Expr& body)>& visit) {
  std::unordered_set<TensorId> constants;
  for_each_step(graph.main, [&](const Step& step) {
    const auto is_constant = [&](TensorId id) { return graph[id].constant || constants.contains(id); };
    if (std::holds_alternative<Compute>(step.action) && std::ranges::all_of(step.inputs, is_constant))
      constants.insert(step.outputs[0]);
  });
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute != nullptr && !constants.contains(step.outputs[0])) visit(step, Expr(compute->body));
    }
  });
}

bool is_quantiser(const Expr& value) {
  return value.op() == Op::kCast && value.type() == DType::kInt32 && value[0].op() == Op::kRound;
}

bool rounds_to_half(const Expr& body) {
  return body.op() == Op::kCast && is_half(body.type()) && body[0].op() == Op::kLoad &&
         body[0].type() == DType::kFloat32;
}

// Each quantiser's threshold is moved by `nudge`, and each operator on 16-bit floats rounds its result.
Graph with_other_roundings(Graph graph, double nudge) {
  std::unordered_map<TensorId, DType> halves;
  for_each_variable_stage(graph, [&](Step&, const Expr& body) {
    if (rounds_to_half(body)) halves.emplace(body[0]->id(), body.type());
  });
  for_each_variable_stage(graph, [&](Step& step, const Expr& body) {
    const Expr nudged = rewrite(body, [&](const Expr& part) -> std::optional<Expr> {
      if (!part->contains(Op::kRound)) return part;
      if (!is_quantiser(part)) return std::nullopt;
      return cast(DType::kInt32, unary(Op::kRound, part[0][0] + Expr::real(part[0].type(), nudge)));
    });
    const auto half = halves.find(step.outputs[0]);
    set_body(step, half == halves.end() ? nudged : cast(DType::kFloat32, cast(half->second, nudged)));
  });
  return graph;
}

struct Miss {
  const DataSet* data = nullptr;
  NamedArray actual;
  Comparison comparison;
  double noise = 0;
};

// None if an output is wrong in a way that no tolerance should cover: in its shape, a NaN, a label or an index.
std::vector<Miss> misses_of(const Library& library, const std::vector<DataSet>& sets, const Tolerance& tolerance) {
  std::vector<Miss> misses;
  for (const DataSet& data : sets) {
    const NamedArrays outputs = library.run(data.inputs);
    for (const auto& [name, expected] : data.expected) {
      const NamedArray& actual = *std::ranges::find(outputs, name, &NamedArray::name);
      const Comparison comparison = compare(actual, expected, tolerance, data.excused_in(name));
      if (comparison.passed()) continue;
      const bool is_label = !is_float(expected.type()) && bytes_of(expected.type()) > 2;
      if (is_label || !compare(actual, expected, {.atol = INFINITY}).passed()) return {};
      misses.push_back({&data, actual, comparison});
    }
  }
  return misses;
}

void measure_noise(const Model& model, double nudge, std::vector<Miss>& misses) {
  const Graph graph = with_other_roundings(with_repeating_draws(import_model(model.source, model.import)), nudge);
  const Library other = build_untuned(optimise(graph, model.passes), model.typical, host_target(host_cpu_name()));
  const DataSet* last = nullptr;
  NamedArrays outputs;
  for (Miss& miss : misses) {
    if (std::exchange(last, miss.data) != miss.data) outputs = other.run(miss.data->inputs);
    const NamedArray& moved = *std::ranges::find(outputs, miss.actual.name, &NamedArray::name);
    miss.noise = std::fmax(miss.noise, compare(moved, miss.actual.array, {}).rel_l2);
  }
}

// To one significant digit.
double rounded_up(double value) {
  const double scale = std::pow(10, -std::floor(std::log10(value)));
  return std::ceil(value * scale) / scale;
}

// With room for other inputs. A relative L2 limit says nothing of integers.
Tolerance tolerance_that_suits(const std::vector<Miss>& misses) {
  double rel_l2 = 0;
  double largest = 0;
  bool has_integers = false;
  for (const Miss& miss : misses) {
    rel_l2 = std::max({rel_l2, 2 * miss.comparison.rel_l2, miss.noise});
    largest = std::max(largest, miss.comparison.max_abs_error);
    has_integers |= !is_float(miss.actual.array.type());
  }
  return has_integers ? Tolerance{.atol = rounded_up(largest)} : Tolerance{.rel_l2 = rounded_up(rel_l2)};
}

}  // namespace

void mark_rounding(Graph& graph) {
  graph.metadata.erase(kRoundingKey);
  for_each_variable_stage(graph, [&](Step&, const Expr& body) {
    if (rounds_to_half(body)) graph.metadata.emplace(kRoundingKey, name_of(body.type()));
    if (body->contains(Op::kRound) && std::ranges::any_of(collect(body, Op::kCast), is_quantiser))
      graph.metadata[kRoundingKey] = kQuantised;
  });
}

std::optional<RoundingAdvice> advice_on_rounding(Compilation& compilation, const Library& library,
                                                 const std::vector<DataSet>& sets, const Tolerance& tolerance) {
  const auto kind = library.info().metadata.find(kRoundingKey);
  if (kind == library.info().metadata.end()) return std::nullopt;
  std::vector<Miss> misses = misses_of(library, sets, tolerance);
  if (misses.empty()) return std::nullopt;
  const auto error_of = [](const Miss& miss) { return miss.comparison.rel_l2; };
  const Miss& worst = *std::ranges::max_element(misses, {}, error_of);
  if (compilation.is_library()) {
    if (error_of(worst) > kLargestLikelyError) return std::nullopt;
    return RoundingAdvice{
        concat("this is a ", kind->second,
               " model, so rounding alone may explain the difference, which a check of its .onnx file would tell"),
        tolerance_that_suits(misses)};
  }
  const Model& model = compilation.float32_backend().model();
  try {
    measure_noise(model, kNudge, misses);
    if (kind->second == kQuantised) measure_noise(model, -kNudge, misses);
  } catch (const InputError&) {
    return std::nullopt;  // Another rounding has put an index out of range, say. The check's own result stands.
  }
  if (std::ranges::any_of(misses, [&](const Miss& miss) { return error_of(miss) > kMostTimesTheNoise * miss.noise; }))
    return std::nullopt;
  return RoundingAdvice{
      concat("rounding alone explains the difference: '", worst.actual.name, "' is off by a relative L2 of ",
             std::setprecision(2), error_of(worst), ", and moves by ", worst.noise, " when this ", kind->second,
             " model only rounds in another way"),
      tolerance_that_suits(misses)};
}

}  // namespace tilewright
