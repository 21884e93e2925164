#include "graph/interpreter.h"

#include <algorithm>
#include <unordered_map>

#include "ir/interpreter.h"
#include "runtime/core/arrays.h"
#include "runtime/core/run_error.h"
#include "support/elements.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Arrays = std::vector<Array>;

std::string type_text(const Array& array) { return concat(name_of(array.type()), "[", join(array.dims(), ","), "]"); }

std::string place_of(const Step& step) {
  return step.origins.empty() ? "" : concat("node '", step.origins[0].node, "' (", step.origins[0].op_type, ")");
}

// For each tensor that a block reads, the last step that does. Its results are read after all of them.
std::unordered_map<TensorId, const Step*> last_readers(const Block& block) {
  std::unordered_map<TensorId, const Step*> readers;
  for (const Step& step : block.steps) {
    const auto note_reads = [&](const Step& reader) {
      for (const TensorId id : reader.inputs) readers[id] = &step;
      for (const Block& inner : reader.blocks) {
        for (const TensorId id : inner.results) readers[id] = &step;
      }
    };
    note_reads(step);
    for (const Block& inner : step.blocks) for_each_step(inner, note_reads);
  }
  for (const TensorId id : block.results) readers[id] = nullptr;
  return readers;
}

// Along their first axis.
Array joined(const Arrays& parts) {
  Dims dims = parts.front().dims();
  dims[0] = 0;
  for (const Array& part : parts) dims[0] += part.dims()[0];
  Array whole(parts.front().type(), dims);
  for (std::int64_t start = 0; const Array& part : parts) {
    copy_elements(part, 0, whole, start, part.size());
    start += part.size();
  }
  return whole;
}

// Along a new first axis.
Array stack(const Arrays& parts) {
  Dims dims = parts.front().dims();
  dims.insert(dims.begin(), 1);
  Arrays slices;
  for (const Array& part : parts) {
    if (part.dims() != parts.front().dims()) {
      throw InputError({.cause = concat("one iteration gives ", type_text(parts.front()), " and another ",
                                        type_text(part), ", which cannot be stacked")});
    }
    slices.push_back(part.reshaped(dims));
  }
  return joined(slices);
}

class GraphInterpreter {
 public:
  GraphInterpreter(const Graph& graph, const TensorObserver& observe) : graph_(graph), observe_(observe) {}

  GraphResults run(std::span<const Array> inputs) {
    Arrays outputs = run_block(graph_.main, inputs);
    return {std::move(outputs), last_sizes_};
  }

 private:
  Arrays run_block(const Block& block, std::span<const Array> arguments) {
    check(arguments.size() == block.parameters.size(), "a block gets an array for each parameter");
    const SizeValues outer_sizes = sizes_;
    for (std::size_t k = 0; k < arguments.size(); ++k) define(block.parameters[k], arguments[k]);

    // A block may run again, so it frees only what it made itself.
    const auto readers = last_readers(block);
    std::unordered_map<const Step*, TensorIds> dying;
    for (const Step& step : block.steps) {
      run_step(step);
      for (const TensorId id : step.outputs) dying[readers.contains(id) ? readers.at(id) : &step].push_back(id);
      for (const TensorId id : dying[&step]) values_.erase(id);
    }
    sizes_ = outer_sizes;
    return values_of(block.results);
  }

  void run_step(const Step& step) {
    try {
      const Arrays outputs = std::visit([&](const auto& action) { return perform(action, step); }, step.action);
      check(outputs.size() == step.outputs.size(), "a step makes each of its outputs");
      for (std::size_t k = 0; k < outputs.size(); ++k) define(step.outputs[k], outputs[k]);
    } catch (const RunError& error) {
      throw InputError({place_of(step), error.what()});
    } catch (const InputError& error) {
      if (!error.problem().where.empty()) throw;
      throw InputError({place_of(step), error.problem().cause, error.problem().fix});
    }
    if (!observe_) return;
    for (const TensorId id : step.outputs) observe_(step, id, value_of(id));
  }

  Arrays perform(const Compute& compute, const Step& step) {
    const Stage stage{graph_[step.outputs[0]].type.shape, compute.body};
    return {evaluate(stage, [&](TensorId id) { return value_of(id); }, sizes_)};
  }

  Arrays perform(const RunTask& run, const Step& step) {
    SizeValues task_sizes;
    for (std::size_t k = 0; k < run.sizes.size(); ++k) {
      task_sizes[run.task->sizes[k]->name] = evaluate_size(run.sizes[k], sizes_);
    }
    return {evaluate(*run.task, values_of(step.inputs), task_sizes)};
  }

  Arrays perform(const Call& call, const Step& step) {
    std::vector<DType> types;
    for (const TensorId id : step.outputs) types.push_back(graph_[id].type.element);
    return call_routine(call.routine, call.options, values_of(step.inputs), types, draws_);
  }

  Arrays perform(const BindSize& bind, const Step& step) {
    const std::int64_t size = value_of(step.inputs[0]).integer_at(0);
    if (size < 0) throw InputError({.cause = concat("a computed size is negative: ", size)});
    bind_size(bind.symbol, size);
    return {};
  }

  Arrays perform(const Require& require, const Step& /*step*/) {
    if (evaluate(Stage{{}, require.condition}, {}, sizes_).integer_at(0) == 0) {
      throw InputError({.cause = require.message});
    }
    return {};
  }

  Arrays perform(const Branch& /*branch*/, const Step& step) {
    return run_block(step.blocks[value_of(step.inputs[0]).integer_at(0) != 0 ? 0 : 1], {});
  }

  Arrays perform(const Loop& loop, const Step& step) {
    // The body's arguments lie where the step's inputs do: the iteration, the condition, the carried tensors.
    Arrays arguments = values_of(step.inputs);
    const std::int64_t most = arguments[0].integer_at(0);
    const std::size_t carried = arguments.size() - 2;
    std::vector<Arrays> collected(step.outputs.size() - carried);
    for (std::int64_t iteration = 0; iteration < most && arguments[1].integer_at(0) != 0; ++iteration) {
      arguments[0] = Array::of<std::int64_t>(DType::kInt64, {}, {iteration});
      const Arrays results = run_block(step.blocks[0], arguments);
      std::copy_n(results.begin(), 1 + carried, arguments.begin() + 1);
      for (std::size_t k = 0; k < collected.size(); ++k) collected[k].push_back(results[1 + carried + k]);
    }
    Arrays outputs(arguments.begin() + 2, arguments.end());
    for (const Arrays& parts : collected) {
      const auto gather = loop.joins(outputs.size(), step.outputs.size()) ? joined : stack;
      outputs.push_back(parts.empty() ? empty_stack(graph_[step.outputs[outputs.size()]].type) : gather(parts));
    }
    return outputs;
  }

  // What a loop collects in no iterations. Extents that only an iteration could tell are zero.
  Array empty_stack(const TensorType& type) const {
    Dims dims{0};
    for (const Expr& extent : std::span(type.shape).subspan(1)) {
      dims.push_back(is_unbound(extent) ? 0 : evaluate_size(extent, sizes_));
    }
    return {type.element, dims};
  }

  bool is_unbound(const Expr& extent) const { return extent.op() == Op::kSize && !sizes_.contains(extent->name); }
  void bind_size(const Expr& symbol, std::int64_t value) { last_sizes_[symbol->name] = sizes_[symbol->name] = value; }

  void define(TensorId id, const Array& value) {
    const TensorType& type = graph_[id].type;
    const std::string& name = graph_[id].name;
    Dims dims = value.dims();
    if (dims.size() < type.shape.size() && std::ranges::contains(graph_.main.results, id))
      dims.insert(dims.begin(), type.shape.size() - dims.size(), 1);  // An output whose rank varies.
    bool fits = value.type() == type.element && dims.size() == type.shape.size();
    for (std::size_t axis = 0; fits && axis < type.shape.size(); ++axis) {
      if (is_unbound(type.shape[axis])) bind_size(type.shape[axis], dims[axis]);
    }
    fits = fits && evaluate_sizes(type.shape, sizes_) == dims;
    if (!fits) throw InputError({.cause = concat("'", name, "' must be ", type, ", but is ", type_text(value))});
    values_[id] = value;
  }

  const Array& value_of(TensorId id) const {
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    check(graph_[id].constant.has_value(), "a tensor is made before it is read");
    return *graph_[id].constant;
  }

  Arrays values_of(const TensorIds& ids) const {
    Arrays values;
    for (const TensorId id : ids) values.push_back(value_of(id));
    return values;
  }

  const Graph& graph_;
  const TensorObserver& observe_;
  std::unordered_map<TensorId, Array> values_;
  SizeValues sizes_;  // Those in scope.
  SizeValues last_sizes_;
  Draws draws_ = Draws::repeating();
};

}  // namespace

Array evaluate(const Task& task, std::span<const Array> inputs, const SizeValues& sizes) {
  check(inputs.size() == task.inputs.size(), "a task gets an array for each input");
  Arrays tensors(inputs.begin(), inputs.end());
  std::map<TensorId, const Stage*> last_readers;
  for (const Stage& stage : task.stages) {
    for (const TensorId id : loaded_tensors(stage.body)) last_readers[id] = &stage;
  }
  for (const Stage& stage : task.stages) {
    tensors.push_back(evaluate(stage, [&](int id) { return tensors.at(id); }, sizes));
    for (const TensorId id : loaded_tensors(stage.body)) {
      if (last_readers.at(id) == &stage) tensors[id] = {};
    }
  }
  return tensors.back();
}

Array evaluate_elements(const Task& task, std::span<const Array> inputs, const SizeValues& sizes,
                        std::span<const std::int64_t> positions) {
  check(inputs.size() == task.inputs.size(), "a task gets an array for each input");
  return evaluate_elements(task.stages, inputs, sizes, positions);
}

GraphResults evaluate(const Graph& graph, std::span<const Array> inputs, const TensorObserver& observe) {
  return GraphInterpreter(graph, observe).run(inputs);
}

}  // namespace tilewright
