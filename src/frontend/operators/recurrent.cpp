// RNN, GRU and LSTM. One GEMM projects the inputs of all time steps, and a Loop does the recurrence.
#include <array>
#include <cctype>
#include <map>
#include <span>

#include "frontend/operators/control/loops.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

enum Input : std::uint8_t {
  kX,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kInitialState,  // And after it LSTM's initial cell.
  kPeepholes = 7,
  kScales,  // Of DynamicQuantizeLSTM: a scale and a zero point for the weights, then for the recurrence.
};

using Activation = std::function<Expr(const Expr&)>;

struct ActivationKind {
  std::vector<float> defaults;  // Of alpha and beta, as far as it has them.
  Expr (*formula)(const Expr& x, float alpha, float beta);
};

const std::map<std::string, ActivationKind>& activation_kinds() {
  static const std::map<std::string, ActivationKind> kKinds{
      {"relu", {{}, [](const Expr& x, float, float) { return max(x, 0); }}},
      {"tanh", {{}, [](const Expr& x, float, float) { return tanh(x); }}},
      {"sigmoid", {{}, [](const Expr& x, float, float) { return sigmoid(x); }}},
      {"affine", {{1, 0}, [](const Expr& x, float a, float b) { return x * a + b; }}},
      {"leakyrelu", {{0.01F}, [](const Expr& x, float a, float) { return select(x < 0, x * a, x); }}},
      {"thresholdedrelu", {{1}, [](const Expr& x, float a, float) { return select(x > a, x, 0); }}},
      {"scaledtanh", {{1, 1}, [](const Expr& x, float a, float b) { return tanh(x * b) * a; }}},
      {"hardsigmoid", {{0.2F, 0.5F}, [](const Expr& x, float a, float b) { return clamp(x * a + b, 0, 1); }}},
      {"elu", {{1}, [](const Expr& x, float a, float) { return select(x < 0, (exp(x) - 1) * a, x); }}},
      {"softsign", {{}, [](const Expr& x, float, float) { return x / (abs(x) + 1); }}},
      {"softplus",
       {{}, [](const Expr& x, float, float) { return max(x, 0) + math(MathFunction::kLog1p, exp(-abs(x))); }}},
  };
  return kKinds;
}

// The activations of all directions. Each consumes the next alpha and beta only if it has such a parameter.
std::vector<Activation> activations_of(const Node& node, const Names& usual, int directions) {
  Names names = node.texts("activations");
  for (int direction = 0; direction < directions && !node.has_attribute("activations"); ++direction)
    names.append_range(usual);
  if (names.size() < usual.size() * directions)
    node.fail("it needs ", usual.size() * directions, " activations, but has ", names.size());
  std::array given{node.reals("activation_alpha"), node.reals("activation_beta")};
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    std::string key = name;
    for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto kind = activation_kinds().find(key);
    if (kind == activation_kinds().end()) node.fail("the activation '", name, "' is unknown");
    std::array<float, 2> parameters{};
    for (std::size_t k = 0; k < kind->second.defaults.size(); ++k) {
      parameters[k] = given[k].empty() ? kind->second.defaults[k] : given[k].front();
      if (!given[k].empty()) given[k].erase(given[k].begin());
    }
    activations.emplace_back([=](const Expr& x) { return kind->second.formula(x, parameters[0], parameters[1]); });
  }
  return activations;
}

bool is_quantised(const Node& node) { return node.op_type() == "DynamicQuantizeLSTM"; }

// As [direction, gate and unit, feature].
Tensor weights_of(const Node& node, int input) {
  const Tensor& stored = node.input_of_rank(input, 3);
  if (!is_quantised(node)) return stored;
  const int scale_input = kScales + 2 * (input - kWeights);
  const auto by_column = [&](int parameter) {
    const Tensor& values = node.input_of_rank(parameter, 1, 2);
    return reshaped(node, values, {values.extent(0), 1, values.rank() == 2 ? values.extent(1) : 1});
  };
  const Tensor weights = mapped(node, {stored, by_column(scale_input), by_column(scale_input + 1)}, [](const Exprs& v) {
    return (cast(DType::kFloat32, v[0]) - cast(DType::kFloat32, v[2])) * v[1];
  });
  return transposed(node, weights, {0, 2, 1});
}

// One direction of a layer. States are [batch, unit].
struct Pass {
  const Node& node;
  int direction;
  Expr units;
  std::span<const Activation> activations;
  Tensor recurrence;

  // `x` times some of the gates' weights, plus whatever `addend` gives for the result's element.
  Tensor projected(Tensor x, const Tensor& weights, int first_gate, int gates,
                   const std::function<Expr(const Exprs&)>& addend) const {
    if (is_quantised(node)) x = node.apply("DequantizeLinear", node.call("DynamicQuantizeLinear", x, {}, 3));
    const int last = x.rank() - 1;
    const Expr feature = axis("r0", x.shape.back());
    // A stage of its own, so that a constant one is folded and packed.
    const Tensor matrix = node.compute({x.shape.back(), gates * units}, [&](const Exprs& i) {
      return weights({direction, first_gate * units + i[1], i[0]});
    });
    return node.compute(replaced(x.shape, last, gates * units), [&](const Exprs& i) {
      return sum({feature}, x(replaced(i, last, feature)) * matrix({feature, i[last]})) + addend(i);
    });
  }

  Expr bias(const Expr& position) const {
    return node.has_input(kBias) ? node.input(kBias)({direction, position}) : Expr::real(recurrence.type, 0);
  }

  Expr activated(int activation, const Expr& x) const {
    const float limit = node.real("clip", 0);
    return activations[activation](node.has_attribute("clip") ? clamp(x, -limit, limit) : x);
  }
};

// The projected input of this time step, at [batch, gate and unit].
using StepInput = std::function<Expr(const Exprs&)>;

Tensors rnn_step(const Pass& pass, const StepInput& input, const Tensors& states) {
  const Tensor total = pass.projected(states[0], pass.recurrence, 0, 1, input);
  return {mapped(pass.node, total, [&](const Expr& x) { return pass.activated(0, x); })};
}

bool resets_after_product(const Node& node) { return node.op_type() == "GRU" && node.flag("linear_before_reset"); }

Tensors gru_step(const Pass& pass, const StepInput& input, const Tensors& states) {
  const Tensor& h = states[0];
  const Expr& units = pass.units;
  const Tensor gates = pass.projected(h, pass.recurrence, 0, 2, input);
  const auto gate = [&](int k, const Exprs& i) { return pass.activated(0, gates({i[0], k * units + i[1]})); };
  const auto new_input = [&](const Exprs& i) { return input({i[0], 2 * units + i[1]}); };
  const bool resets_after = resets_after_product(pass.node);
  const Tensor proposed =
      resets_after
          ? pass.projected(h, pass.recurrence, 2, 1, [&](const Exprs& i) { return pass.bias(5 * units + i[1]); })
          : pass.projected(pass.node.compute(h.shape, [&](const Exprs& i) { return gate(1, i) * h(i); }),
                           pass.recurrence, 2, 1, new_input);
  return {pass.node.compute(h.shape, [&](const Exprs& i) {
    const Expr candidate = pass.activated(1, resets_after ? new_input(i) + gate(1, i) * proposed(i) : proposed(i));
    return (1 - gate(0, i)) * candidate + gate(0, i) * h(i);
  })};
}

Tensors lstm_step(const Pass& pass, const StepInput& input, const Tensors& states) {
  enum Gate : std::uint8_t { kInput, kOutput, kForget, kCell };
  const Node& node = pass.node;
  const Tensor gates = pass.projected(states[0], pass.recurrence, 0, 4, input);
  const auto gate = [&](int k, const Tensor& cell, const Exprs& i) {
    const Expr position = k * pass.units + i[1];
    Expr total = gates({i[0], position});
    if (k != kCell && node.has_input(kPeepholes))
      total = total + node.input(kPeepholes)({pass.direction, position}) * cell(i);
    return pass.activated(k == kCell ? 1 : 0, total);
  };
  const Tensor& old = states[1];
  const Tensor cell = node.compute(old.shape, [&](const Exprs& i) {
    const Expr kept = node.flag("input_forget") ? 1 - gate(kInput, old, i) : gate(kForget, old, i);
    return kept * old(i) + gate(kInput, old, i) * gate(kCell, old, i);
  });
  return {
      node.compute(old.shape, [&](const Exprs& i) { return gate(kOutput, cell, i) * pass.activations[2](cell(i)); }),
      cell};
}

struct Cell {
  int gates;
  int states;
  Names activations;
  Tensors (*step)(const Pass&, const StepInput&, const Tensors&);
};

// Gives the outputs as [time, 1, batch, unit], then the last states as [1, batch, unit].
Tensors run_pass(const Pass& pass, const Cell& cell, const Tensor& x, const Tensor& weights, const Values& initial,
                 bool is_reversed) {
  const Node& node = pass.node;
  const Expr& steps = x.extent(0);
  const Expr width = cell.gates * pass.units;
  const Tensor biases = node.compute({width}, [&](const Exprs& i) {
    const Expr is_added_later = Expr(resets_after_product(node)) && i[0] >= 2 * pass.units;
    return pass.bias(i[0]) + select(is_added_later, 0, pass.bias(width + i[0]));
  });
  const Tensor inputs = pass.projected(x, weights, 0, cell.gates, [&](const Exprs& i) { return biases({i[2]}); });
  const auto time_of = [&](const Expr& step) { return is_reversed ? steps - 1 - step : step; };
  const auto is_within = [&](const Expr& time, const Expr& batch) {
    if (!node.has_input(kLengths)) return Expr(true);
    return time < checked_index(cast(DType::kInt64, node.input(kLengths)({batch})), steps + 1);
  };

  const Iteration last = looped(node, steps, true, initial, [&](const Expr& step, const Values& carried) {
    Tensors old;
    for (const Value& state : carried) old.push_back(std::get<Tensor>(state));
    Tensors next = cell.step(pass, [&](const Exprs& i) { return inputs({time_of(step), i[0], i[1]}); }, old);
    for (std::size_t k = 0; k < next.size() && node.has_input(kLengths); ++k) {
      next[k] = node.compute(
          old[k].shape, [&](const Exprs& i) { return select(is_within(time_of(step), i[0]), next[k](i), old[k](i)); });
    }
    return Iteration{next, {next[0]}};
  });

  Tensors results{node.compute({steps, 1, x.extent(1), pass.units}, [&](const Exprs& i) {
    return select(is_within(i[0], i[2]), last.collected[0]({time_of(i[0]), i[2], i[3]}), 0);
  })};
  for (const Value& state : last.carried) {
    results.push_back(node.compute({1, x.extent(1), pass.units}, [&](const Exprs& i) {
      return select(is_within(0, i[1]), std::get<Tensor>(state)({i[1], i[2]}), 0);
    }));
  }
  return results;
}

Values lower_recurrent(const Node& node, const Cell& cell) {
  const std::string way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const bool is_batch_first = node.flag("layout");
  const auto time_first = [&](const Tensor& x) { return is_batch_first ? transposed(node, x, {1, 0, 2}) : x; };
  const Tensor x = time_first(node.input_of_rank(kX, 3));
  const Tensor weights = weights_of(node, kWeights);
  const Tensor recurrence = weights_of(node, kRecurrence);
  const Expr units =
      node.has_attribute("hidden_size") ? size_of(node, node.integer("hidden_size")) : recurrence.extent(2);
  const Expr& batch = x.extent(1);
  require_shape(node, weights, {directions, cell.gates * units, x.extent(2)}, "W");
  require_shape(node, recurrence, {directions, cell.gates * units, units}, "R");
  if (node.has_input(kBias)) require_shape(node, node.input(kBias), {directions, 2 * cell.gates * units}, "B");
  if (node.has_input(kLengths)) require_shape(node, node.input(kLengths), {batch}, "the list of lengths");
  if (node.has_input(kPeepholes)) require_shape(node, node.input(kPeepholes), {directions, 3 * units}, "P");
  const std::vector<Activation> activations = activations_of(node, cell.activations, directions);
  const auto initial_state = [&](int input, int direction) {
    if (!node.has_input(input))
      return node.compute({batch, units}, [&](const Exprs&) { return Expr::real(x.type, 0); });
    const Tensor given = time_first(node.input_of_rank(input, 3));
    require_shape(node, given, {directions, batch, units}, "an initial state");
    return node.compute({batch, units}, [&](const Exprs& i) { return given({direction, i[0], i[1]}); });
  };

  std::vector<Tensors> by_output(1 + cell.states);
  for (int direction = 0; direction < directions; ++direction) {
    Values initial;
    for (int state = 0; state < cell.states; ++state)
      initial.emplace_back(initial_state(kInitialState + state, direction));
    const Pass pass{node, direction, units, std::span(activations).subspan(direction * cell.activations.size()),
                    recurrence};
    const Tensors results = run_pass(pass, cell, x, weights, initial, way == "reverse" || direction == 1);
    for (std::size_t k = 0; k < results.size(); ++k) by_output[k].push_back(results[k]);
  }
  const Tensor y = concatenated(node, by_output[0], 1);
  Tensors outputs{is_batch_first ? transposed(node, y, {2, 0, 1, 3}) : y};
  for (const Tensors& states : std::span(by_output).subspan(1))
    outputs.push_back(time_first(concatenated(node, states, 0)));
  return outputs;
}

Values lower_lstm(const Node& node) { return lower_recurrent(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}); }

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  table.add("RNN", [](const Node& node) { return lower_recurrent(node, {1, 1, {"Tanh"}, rnn_step}); });
  table.add("GRU", [](const Node& node) { return lower_recurrent(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step}); });
  table.add("LSTM", lower_lstm);
  table.add_to_domain(kMicrosoftDomain, "DynamicQuantizeLSTM", lower_lstm);
}

}  // namespace tilewright::frontend
