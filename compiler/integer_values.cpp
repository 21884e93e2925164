#include "compiler/integer_values.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <unordered_map>

#include "graph/interpreter.h"
#include "ir/interpreter.h"
#include "support/error.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLargestTensor = 1 << 16;
constexpr std::size_t kMostLengthInputs = 4;

// Bytes are quantised data, and never lengths or indices.
bool is_counting_type(DType type) { return type == DType::kInt32 || type == DType::kInt64; }

Interval range_of(const Array& array) {
  const auto [lowest, highest] =
      std::ranges::minmax(std::views::iota(std::int64_t{0}, array.size()) |
                          std::views::transform([&](auto k) { return array.integer_at(k); }));
  return {lowest, highest};
}

class IntegerInterpreter {
 public:
  IntegerInterpreter(const Graph& graph, const NamedArrays& inputs, const SizeValues& sizes) : graph_(graph) {
    for (const TensorId id : graph.main.parameters) {
      for (const Expr& size : collect(graph[id].type.shape, Op::kSize))
        result_.sizes[size->name] = sizes.at(size->name);
    }
    for (const auto& [name, id] : std::views::zip(graph.input_names, graph.main.parameters)) {
      const auto given = std::ranges::find(inputs, name, &NamedArray::name);
      if (given == inputs.end() && !graph.input_defaults.contains(name)) continue;
      const Array& value = given != inputs.end() ? given->array : graph.input_defaults.at(name);
      const TensorType& type = graph[id].type;
      if (!is_float(value.type()) && value.type() == type.element && sizes_of(type.shape) == value.dims()) {
        values_[id] = value;
      }
    }
  }

  IntegerValues run() && {
    result_.is_valid = passes(graph_.main);
    return std::move(result_);
  }

 private:
  bool passes(const Block& block) {
    return std::ranges::all_of(block.steps, [&](const Step& step) {
      ++result_.steps_passed;
      return std::visit([&](const auto& action) { return passes(action, step); }, step.action);
    });
  }

  bool passes(const auto& /*other*/, const Step& /*step*/) { return true; }

  bool passes(const Require& require, const Step& /*step*/) { return sizes_of({require.condition}) != Dims{0}; }

  bool passes(const BindSize& bind, const Step& step) {
    const std::optional<Array> value = value_of(step.inputs[0]);
    if (value) result_.sizes[bind.symbol->name] = value->integer_at(0);
    return !value || value->integer_at(0) >= 0;
  }

  bool passes(const Branch& /*branch*/, const Step& step) {
    const std::optional<Array> condition = value_of(step.inputs[0]);
    return !condition || passes(step.blocks[condition->integer_at(0) != 0 ? 0 : 1]);
  }

  bool passes(const RunTask& run, const Step& step) {
    const std::optional<Dims> sizes = sizes_of(run.sizes);
    if (!sizes) return true;
    OperandRanges ranges;
    std::vector<Array> operands;
    for (const auto& [position, id] : std::views::enumerate(step.inputs)) {
      const std::optional<Array> value = value_of(id);
      if (!value) continue;
      operands.push_back(*value);
      if (is_counting_type(value->type()) && value->size() > 0) ranges[static_cast<int>(position)] = range_of(*value);
    }
    result_.ranges.emplace(std::pair(run.key, *sizes), std::move(ranges));

    const TensorType& type = graph_[step.outputs[0]].type;
    if (operands.size() < step.inputs.size()) return true;
    const Workload workload{.task = run.task, .sizes = *sizes};
    const bool counts = is_counting_type(type.element) || type.element == DType::kBool;
    const bool looks_up = graph_.is_decoder && run.task->stages.back().body->contains(Op::kChecked);
    if (!counts && !looks_up) return true;
    const auto is_small = [](std::int64_t count) { return count >= 0 && count <= kLargestTensor; };
    const Dims dims = evaluate_sizes(run.task->output().shape, workload.size_values());
    if (!std::ranges::all_of(dims, is_small) || (counts && workload.bytes() > 16 * kLargestTensor)) return true;
    try {
      if (counts) {
        values_[step.outputs[0]] = evaluate(*run.task, operands, workload.size_values());
      } else if (const std::int64_t elements = element_count(dims); elements > 0) {
        // The last token is the one that may lie past a table of positions.
        evaluate_elements(*run.task, operands, workload.size_values(), std::array{elements - 1});
      }
      return true;
    } catch (const InputError&) {
      return false;
    } catch (const OutOfBoundsError&) {
      return false;  // A check on sizes that are unknown here would have come first.
    }
  }

  std::optional<Dims> sizes_of(const Exprs& sizes) const {
    const auto is_known = [&](const Expr& symbol) { return result_.sizes.contains(symbol->name); };
    if (!std::ranges::all_of(collect(sizes, Op::kSize), is_known)) return std::nullopt;
    return evaluate_sizes(sizes, result_.sizes);
  }

  std::optional<Array> value_of(TensorId id) const {
    const auto found = values_.find(id);
    return found != values_.end() ? found->second : graph_[id].constant;
  }

  const Graph& graph_;
  IntegerValues result_;
  std::unordered_map<TensorId, Array> values_;
};

// An extent of an input or the sum of two, as a count or as the last position.
std::set<std::int64_t> likely_lengths(const Graph& graph, const SizeValues& sizes) {
  std::set<std::int64_t> extents{0};
  for (const TensorId id : graph.main.parameters) extents.insert_range(evaluate_sizes(graph[id].type.shape, sizes));
  std::set<std::int64_t> lengths;
  for (const auto& [a, b] : std::views::cartesian_product(extents, extents)) {
    lengths.insert({a + b, std::max<std::int64_t>(a + b - 1, 0)});
  }
  return lengths;
}

Array filled_like(const Array& like, std::int64_t value) {
  Array array(like.type(), like.dims());
  for (std::int64_t position = 0; position < array.size(); ++position) array.set_integer(position, value);
  return array;
}

}  // namespace

OperandRanges IntegerValues::ranges_for(const Workload& workload) const {
  const auto found = ranges.find({workload.task_key, workload.sizes});
  return found == ranges.end() ? OperandRanges{} : found->second;
}

IntegerValues integer_values(const Graph& graph, const NamedArrays& inputs, const SizeValues& sizes) {
  return IntegerInterpreter(graph, inputs, sizes).run();
}

bool choose_valid_lengths(const Graph& graph, NamedArrays& inputs, const SizeValues& sizes) {
  std::vector<std::size_t> lengths;
  for (std::size_t k = 0; k < inputs.size() && lengths.size() < kMostLengthInputs; ++k) {
    const Array& array = inputs[k].array;
    if (is_counting_type(array.type()) && array.dims().size() <= 1) lengths.push_back(k);
  }
  if (lengths.empty()) return false;
  NamedArrays best = inputs;
  IntegerValues reached = integer_values(graph, best, sizes);
  if (reached.is_valid) return false;

  // Changes one input at a time, for as long as that takes the model further.
  const std::set<std::int64_t> candidates = likely_lengths(graph, sizes);
  for (std::int64_t before = -1; reached.steps_passed > before;) {
    before = reached.steps_passed;
    for (const auto& [k, length] : std::views::cartesian_product(lengths, candidates)) {
      NamedArrays changed = best;
      changed[k].array = filled_like(changed[k].array, length);
      IntegerValues outcome = integer_values(graph, changed, sizes);
      if (outcome.is_valid) {
        inputs = std::move(changed);
        return true;
      }
      if (outcome.steps_passed <= reached.steps_passed) continue;
      best = std::move(changed);
      reached = std::move(outcome);
    }
  }
  return false;
}

}  // namespace tilewright
