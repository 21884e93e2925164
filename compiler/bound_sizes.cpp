#include "compiler/bound_sizes.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "graph/builder.h"
#include "graph/interpreter.h"
#include "support/error.h"

namespace tilewright {
namespace {

// Large enough for a kernel to get full tiles, and small enough for a tensor to have four such extents.
constexpr std::int64_t kUnknownExtent = 32;
constexpr std::int64_t kMostLargeExtents = 4;
constexpr std::int64_t kOneOfManyExtents = 4;
constexpr std::int64_t kLargestShapeTensor = 256;

class SizeGuesser {
 public:
  SizeGuesser(const Graph& graph, SizeValues& sizes) : graph_(graph), sizes_(sizes) {
    for (const TensorInfo& tensor : graph.tensors) {
      extents_.insert_range(tensor.type.shape);
      if (std::ranges::count_if(tensor.type.shape, depends_on_data) > kMostLargeExtents)
        in_high_ranks_.insert_range(collect(tensor.type.shape, Op::kSize));
    }
    for (const Expr& extent : extents_) in_extents_.insert_range(collect(extent, Op::kSize));
  }

  void visit(const Block& block) {
    for (const Step& step : block.steps) {
      std::visit([&](const auto& action) { visit(action, step); }, step.action);
    }
  }

  bool kernels_depend_on_guesses() const { return kernels_depend_on_guesses_; }

 private:
  void visit(const Compute& /*compute*/, const Step& /*step*/) {}
  void visit(const Require& /*require*/, const Step& /*step*/) {}

  void visit(const RunTask& task, const Step& step) {
    producers_[step.outputs[0]] = &step;
    for (const Expr& size : task.sizes) {
      for (const Expr& symbol : collect(size, Op::kSize)) kernels_depend_on_guesses_ |= guessed_.contains(symbol->name);
    }
  }

  void visit(const BindSize& bind, const Step& step) {
    if (sizes_.contains(bind.symbol->name)) return;
    if (const std::optional<Array> value = known_value(step.inputs[0])) {
      sizes_[bind.symbol->name] = std::max<std::int64_t>(value->integer_at(0), extents_.contains(bind.symbol) ? 1 : 0);
    } else if (in_extents_.contains(bind.symbol)) {
      guess(bind.symbol, kUnknownExtent);
    } else {
      // It is an index or an offset, and only zero is sure to be in range.
      sizes_[bind.symbol->name] = 0;
      guessed_.insert(bind.symbol->name);
    }
  }

  void visit(const Call& /*call*/, const Step& step) {
    for (const TensorId output : step.outputs)
      guess_shape(output, Dims(graph_[output].type.shape.size(), kUnknownExtent));
  }

  void visit(const Branch& /*branch*/, const Step& step) {
    for (const Block& arm : step.blocks) visit(arm);
    for (std::size_t k = 0; k < step.outputs.size(); ++k) {
      Dims dims = dims_of(step.blocks[0].results[k]);
      std::ranges::transform(dims, dims_of(step.blocks[1].results[k]), dims.begin(), std::ranges::max);
      guess_shape(step.outputs[k], dims);
    }
  }

  void visit(const Loop& loop, const Step& step) {
    const Block& body = step.blocks[0];
    for (std::size_t k = 2; k < step.inputs.size(); ++k) guess_shape(body.parameters[k], dims_of(step.inputs[k]));
    values_[body.parameters[0]] = Array(DType::kInt64, {});  // The first iteration stands for all.
    visit(body);
    const std::optional<Array> limit = known_value(step.inputs[0]);
    const std::int64_t iterations = limit && limit->integer_at(0) <= 4096 ? limit->integer_at(0) : kUnknownExtent;
    for (std::size_t k = 0; k < step.outputs.size(); ++k) {
      Dims dims = dims_of(body.results[1 + k]);
      if (loop.joins(k, step.outputs.size())) {
        dims[0] *= iterations;
      } else if (k >= step.inputs.size() - 2) {
        dims.insert(dims.begin(), iterations);
      }
      guess_shape(step.outputs[k], dims);
    }
  }

  Dims dims_of(TensorId id) const { return evaluate_sizes(graph_[id].type.shape, sizes_); }

  void guess(const Expr& extent, std::int64_t value) {
    if (in_high_ranks_.contains(extent)) value = std::min(value, kOneOfManyExtents);
    if (extent.op() == Op::kSize && sizes_.emplace(extent->name, std::max<std::int64_t>(value, 1)).second) {
      guessed_.insert(extent->name);
    }
  }

  void guess_shape(TensorId id, const Dims& dims) {
    const Shape& shape = graph_[id].type.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) guess(shape[axis], dims[axis]);
  }

  // Of a small tensor that depends on no input's data.
  std::optional<Array> known_value(TensorId id) {
    if (graph_[id].constant) return graph_[id].constant;
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    std::optional<Array> value = compute(id);
    return values_[id] = std::move(value);
  }

  std::optional<Array> compute(TensorId id) {
    const auto producer = producers_.find(id);
    if (producer == producers_.end()) return std::nullopt;
    const Dims dims = dims_of(id);
    const auto is_small = [](std::int64_t count) { return count >= 0 && count <= kLargestShapeTensor; };
    if (!std::ranges::all_of(dims, is_small) || !is_small(element_count(dims))) return std::nullopt;
    std::vector<Array> inputs;
    for (const TensorId input : producer->second->inputs) {
      const std::optional<Array> value = known_value(input);
      if (!value) return std::nullopt;
      inputs.push_back(*value);
    }
    const auto& run = std::get<RunTask>(producer->second->action);
    SizeValues own;
    for (std::size_t k = 0; k < run.sizes.size(); ++k)
      own[run.task->sizes[k]->name] = evaluate_size(run.sizes[k], sizes_);
    try {
      return evaluate(*run.task, inputs, own);
    } catch (const InputError&) {
      return std::nullopt;  // A guess has put an index out of range.
    }
  }

  const Graph& graph_;
  SizeValues& sizes_;
  std::unordered_set<Expr> extents_;
  std::unordered_set<Expr> in_extents_;
  std::unordered_set<Expr> in_high_ranks_;  // In tensors that have many extents to guess.
  std::set<std::string> guessed_;
  bool kernels_depend_on_guesses_ = false;
  std::unordered_map<TensorId, const Step*> producers_;
  std::unordered_map<TensorId, std::optional<Array>> values_;
};

}  // namespace

bool complete_sizes(const Graph& graph, SizeValues& sizes) {
  SizeGuesser guesser(graph, sizes);
  guesser.visit(graph.main);
  return guesser.kernels_depend_on_guesses();
}

}  // namespace tilewright
