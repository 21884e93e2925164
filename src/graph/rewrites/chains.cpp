// Joins a task to its only reader where the tensor between them is the largest of the three, so that it need never be
// written out: an inverted bottleneck, a feed-forward block, a convolution and its normalisation, a detector's stem.
#include <algorithm>
#include <map>
#include <ranges>

#include "graph/dataflow.h"
#include "graph/patterns/chain.h"
#include "graph/rewrites/rewrites.h"
#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

const RunTask& run_of(const Step& step) { return std::get<RunTask>(step.action); }

bool can_be_in_chain(const Step& step) {
  if (!std::holds_alternative<RunTask>(step.action)) return false;
  const Task& task = *run_of(step).task;
  const auto is_usual = [](const TaskInput& input) {
    return input.keeping == Keeping::kAsUsual && input.type.element == DType::kFloat32;
  };
  const auto is_layer = [&](const Stage& stage) {
    return stage.body.type() == DType::kFloat32 && !product(stage.shape).is(0) &&
           (!is_contraction(stage.body) || weights_of(stage, task));
  };
  return !is_chain(task) && std::ranges::all_of(task.inputs, is_usual) && std::ranges::all_of(task.stages, is_layer);
}

// Whether a band of the reader's rows needs only a band of the input's.
bool reads_in_bands(const Task& reader, TensorId input) {
  const auto rises_evenly = [](const Expr& index) {
    return !reads_memory(index) && std::ranges::all_of(axes_in(index), [&](const Expr& axis) {
      return stride_along(index, axis).value_or(0).as_integer() > 0;
    });
  };
  for (const Stage& stage : reader.stages) {
    const Exprs loads = loads_of(stage.body, input);
    if (loads.size() > 1 || (loads.size() == 1 && !std::ranges::all_of(loads[0]->operands, rises_evenly))) return false;
    if (is_contraction(stage.body) &&
        (reader.stages.size() > 1 || loads_of(reduction_in(stage.body).value(), input).empty()))
      return false;
    // A normalisation has to be of each row by itself.
    if (const auto reduction = reduction_in(stage.body);
        reduction && !is_contraction(stage.body) && reduction_axes(*reduction).size() > 1)
      return false;
  }
  return true;
}

std::int64_t nominal_size(const Graph& graph, TensorId id) { return nominal_count(graph[id].type.shape); }

bool hides_most(const Graph& graph, const Step& first, const Step& second) {
  const std::int64_t hidden = nominal_size(graph, first.outputs[0]);
  const auto is_larger = [&](TensorId id) { return !graph[id].constant && nominal_size(graph, id) > hidden; };
  return std::ranges::none_of(first.inputs, is_larger) && !is_larger(second.outputs[0]);
}

class ChainBuilder {
 public:
  ChainBuilder(const Step& first, const Step& second)
      : step_{.outputs = second.outputs, .origins = first.origins}, link_(first.outputs[0]) {
    add_origins(step_.origins, second.origins);
    for (const Step* part : {&first, &second}) add_inputs(*part);
    for (const Step* part : {&first, &second}) add_stages(*part);
  }

  Step step() && {
    step_.action = RunTask{std::make_shared<const Task>(task_), task_key(task_), sizes_};
    return std::move(step_);
  }

 private:
  Bindings sizes_of(const Step& part) {
    Bindings renamed;
    for (const auto& [symbol, value] : std::views::zip(run_of(part).task->sizes, run_of(part).sizes)) {
      if (!std::ranges::contains(sizes_, value)) {
        task_.sizes.push_back(size_symbol("s" + std::to_string(sizes_.size())));
        sizes_.push_back(value);
      }
      renamed[symbol->name] = task_.sizes[std::ranges::find(sizes_, value) - sizes_.begin()];
    }
    return renamed;
  }

  void add_inputs(const Step& part) {
    for (const auto& [id, input] : std::views::zip(part.inputs, run_of(part).task->inputs)) {
      if (id == link_ || std::ranges::contains(step_.inputs, id)) continue;
      step_.inputs.push_back(id);
      task_.inputs.emplace_back(input).type.shape = substitute(input.type.shape, sizes_of(part));
    }
  }

  void add_stages(const Step& part) {
    const Bindings sizes = sizes_of(part);
    const std::int64_t first_stage = std::ssize(task_.inputs) + std::ssize(task_.stages);
    const auto renumbered = [&](const Expr& old, const Exprs& indices) {
      std::int64_t id = first_stage + old->id() - std::ssize(part.inputs);
      if (old->id() < std::ssize(part.inputs)) {
        const TensorId tensor = part.inputs[old->id()];
        id = tensor == link_ ? first_stage - 1 : std::ranges::find(step_.inputs, tensor) - step_.inputs.begin();
      }
      return load(old.type(), static_cast<int>(id), indices);
    };
    for (const Stage& stage : run_of(part).task->stages)
      task_.stages.push_back({substitute(stage.shape, sizes), substitute(with_loads(stage.body, renumbered), sizes)});
  }

  Step step_;
  TensorId link_;
  Task task_;
  Exprs sizes_;
};

}  // namespace

void chain_tasks(Graph& graph, const IsWanted& is_wanted) {
  std::vector<int> uses(graph.tensors.size());
  for_each_block(graph.main, [&](const Block& block) {
    for (const TensorId id : block.results) ++uses[id];
    for (const Step& step : block.steps) {
      for (const TensorId id : step.inputs) ++uses[id];
    }
  });
  for_each_block(graph.main, [&](Block& block) {
    std::map<TensorId, const Step*> producers;
    for (Step& second : block.steps) {
      if (!can_be_in_chain(second)) continue;
      for (const auto [position, id] : std::views::enumerate(TensorIds(second.inputs))) {
        if (uses[id] != 1 || !producers.contains(id) || !hides_most(graph, *producers[id], second)) continue;
        const Task& reader = *run_of(second).task;
        const auto reduces = [](const Stage& stage) { return stage.body->contains(Op::kReduce); };
        if (std::ranges::none_of(reader.stages, reduces) || !reads_in_bands(reader, static_cast<int>(position)))
          continue;
        Step chain = ChainBuilder(*producers[id], second).step();
        if (!is_chain(*run_of(chain).task) || !is_wanted(second.outputs[0])) continue;
        second = std::move(chain);
        break;
      }
      if (can_be_in_chain(second)) producers[second.outputs[0]] = &second;
    }
  });
}

}  // namespace tilewright
