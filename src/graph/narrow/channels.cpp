#include "graph/narrow/channels.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "graph/narrow/smoothing.h"
#include "ir/analysis.h"
#include "ir/approximations.h"
#include "ir/interpreter.h"

namespace tilewright {
namespace {

// The product of a task's first stage, by the parts that its axes play.
struct WeightedSum {
  Expr reduction;
  Expr inputs;
  Expr weights;
  Exprs rows;
  Exprs columns;
  Exprs channels;
  Exprs taps;

  Expr channel() const { return flatten_index(channels, extents_of(channels)); }
};

std::optional<WeightedSum> weighted_sum_of(const Task& task) {
  const Stage& stage = task.stages.front();
  if (!is_contraction(stage.body)) return std::nullopt;
  const Expr reduction = reduction_in(stage.body).value();
  const std::size_t weights = task.is_constant(reduction[0][0]) ? 0 : 1;
  WeightedSum sum{reduction, reduction[0][1 - weights], reduction[0][weights]};
  if (reduction.type() != DType::kFloat32 || !task.is_constant(sum.weights)) return std::nullopt;
  for (const Expr& axis : axes_of(stage.shape)) {
    if (axis.is(0)) continue;
    if (depends_on(sum.inputs, axis) && depends_on(sum.weights, axis)) return std::nullopt;
    (depends_on(sum.weights, axis) ? sum.columns : sum.rows).push_back(axis);
  }
  const Exprs reduced = reduction_axes(reduction);
  for (const Expr& axis : reduced) {
    const auto slides = [&](const Expr& load) {
      return std::ranges::any_of(load->operands, [&](const Expr& index) {
        return depends_on(index, axis) && std::ranges::any_of(sum.rows, std::bind_front(depends_on, index));
      });
    };
    (std::ranges::any_of(collect(sum.inputs, Op::kLoad), slides) ? sum.taps : sum.channels).push_back(axis);
  }
  const bool has_fixed_length = product(extents_of(reduced)).op() == Op::kConstant;
  return sum.channels.empty() || sum.columns.empty() || !has_fixed_length ? std::nullopt : std::optional(sum);
}

class Calibrator {
 public:
  Calibrator(Task& task, Step& step, Graph& graph) : task_(task), step_(step), graph_(graph) {}

  void smooth(std::span<const float> peaks, std::vector<float>& means) {
    const WeightedSum sum = weighted_sum_of(task_).value();
    Exprs others = sum.columns;
    others.append_range(sum.taps);
    const Array weight_peaks = table_of(sum.channels, reduce(Reducer::kMax, others, abs(sum.weights)));
    const std::vector<float> gains = smoothing_gains(peaks, weight_peaks.elements<float>());
    if (gains.empty()) return;
    const std::vector<float> inverses(std::from_range, gains | std::views::transform([](float x) { return 1 / x; }));
    for (const auto& [mean, inverse] : std::views::zip(means, inverses)) mean *= inverse;
    const Expr inputs = sum.inputs * by_channel(inverses, sum);
    const Expr weights = sum.weights * by_channel(gains, sum);
    replace_in_body(sum.reduction, tilewright::sum(reduction_axes(sum.reduction), inputs * weights));
  }

  // The kernel rounds the weights. This only predicts how, so a tie that falls the other way does no harm.
  void correct_bias(const std::vector<float>& means) {
    const WeightedSum sum = weighted_sum_of(task_).value();
    const Exprs reduced = reduction_axes(sum.reduction);
    const Expr largest = reduce(Reducer::kMax, reduced, abs(sum.weights));
    const Expr step = scratch(table_of(sum.columns, max(largest / kLargestByte, 1e-30F)), sum.columns);
    const Expr mean = scratch(Array::of(DType::kFloat32, {std::ssize(means)}, means), {sum.channel()});
    const Expr lost = tilewright::sum(reduced, mean * (sum.weights - unary(Op::kRound, sum.weights / step) * step));

    Expr biased = sum.reduction;
    Expr bias = 0.0F;
    for (const Expr& addition : collect(task_.stages.front().body, Op::kAdd)) {
      if (!std::ranges::contains(addition->operands, sum.reduction)) continue;
      const Expr& other = addition[addition[0] == sum.reduction ? 1 : 0];
      const auto is_column = [&](const Expr& axis) { return std::ranges::contains(sum.columns, axis); };
      if (other->contains(Op::kReduce) || !task_.is_constant(other) || !std::ranges::all_of(axes_in(other), is_column))
        continue;
      biased = addition;
      bias = other;
    }
    // Other readers of the bare sum keep their bias.
    replace_in_body(biased, sum.reduction + input(table_of(sum.columns, lost + bias), sum.columns));
  }

 private:
  static constexpr int kFirstScratch = 1 << 20;

  // The value may reduce over the task's own axes, whose names the table's axes take.
  Array table_of(const Exprs& axes, const Expr& value) const {
    Bindings renamed;
    for (const Expr& reduced : reduction_in(value).transform(reduction_axes).value_or(Exprs{}))
      renamed.emplace(reduced->name, axis("over_" + reduced->name, extent_of(reduced)));
    return evaluate(stage_over(axes, substitute(value, renamed)), [&](int id) {
      return id >= kFirstScratch ? scratch_[id - kFirstScratch] : graph_[step_.inputs[id]].constant.value();
    });
  }

  // A load that only `table_of` can read.
  Expr scratch(const Array& table, const Exprs& indices) {
    scratch_.push_back(table);
    return load(table.type(), kFirstScratch + static_cast<int>(scratch_.size()) - 1, indices);
  }

  // A load of a new input. The stages' ids follow the inputs', so they move up.
  Expr input(const Array& table, const Exprs& indices) {
    const auto id = static_cast<int>(task_.inputs.size());
    const TensorType type{table.type(), {table.dims().begin(), table.dims().end()}};
    task_.inputs.push_back({type, true});
    step_.inputs.push_back(graph_.add_tensor({.type = type, .constant = table}));
    const auto moved = [&](const Expr& part, const Exprs& at) {
      return load(part.type(), part->id() + (part->id() >= id ? 1 : 0), at);
    };
    for (Stage& stage : task_.stages) stage.body = with_loads(stage.body, moved);
    return load(table.type(), id, indices);
  }

  Expr by_channel(const std::vector<float>& values, const WeightedSum& sum) {
    return input(Array::of(DType::kFloat32, {std::ssize(values)}, values), {sum.channel()});
  }

  void replace_in_body(const Expr& old, const Expr& replacement) {
    Expr& body = task_.stages.front().body;
    if (const Expr replaced = replace(body, old, replacement); collect(replaced, Op::kReduce).size() == 1)
      body = replaced;
  }

  Task& task_;
  Step& step_;
  Graph& graph_;
  std::vector<Array> scratch_;
};

}  // namespace

std::optional<Stage> weighted_inputs(const Task& task) {
  return weighted_sum_of(task).transform([](const WeightedSum& sum) {
    const Expr channel = axis("channel", product(extents_of(sum.channels)));
    Bindings bindings;
    for (const Expr& tap : sum.taps) bindings.emplace(tap->name, floor_div(extent_of(tap), 2));
    for (const auto& [axis, digit] : std::views::zip(sum.channels, unflatten_index(channel, extents_of(sum.channels))))
      bindings.emplace(axis->name, digit);
    Exprs axes = sum.rows;
    axes.push_back(channel);
    return stage_over(axes, substitute(sum.inputs, bindings));
  });
}

void use_statistics(const ChannelStatistics& statistics, Task& task, Step& step, Graph& graph) {
  const std::optional<Stage> inputs = weighted_inputs(task);
  if (!inputs || !inputs->shape.back().is(std::ssize(statistics.means))) return;
  Calibrator calibrator(task, step, graph);
  std::vector<float> means = statistics.means;
  if (statistics.peaks.size() == means.size()) calibrator.smooth(statistics.peaks, means);
  calibrator.correct_bias(means);
}

}  // namespace tilewright
