#include "graph/passes/exactness.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include "graph/passes/edges.h"
#include "graph/passes/learned_weights.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

// Most routines sort, select or count. These only move their floats, or add them.
bool has_edges(const Call& call) {
  constexpr std::array<std::string_view, 6> kSmooth{"accumulate",       "drop_padding",   "join_sequence",
                                                    "scatter_elements", "scatter_slices", "split_sequence"};
  return !std::ranges::contains(kSmooth, call.routine);
}

// A tensor is fragile if its rounding errors can reach an edge (see edges.h) without passing a learned layer. Such a
// layer adds rounding errors of its own, so nothing after it can depend on exact values.
class Fragility {
 public:
  explicit Fragility(const Graph& graph)
      : graph_(graph), edges_(graph), sources_(graph.tensors.size()), is_candidate_(graph.tensors.size()) {
    for_each_step(graph.main, [&](const Step& step) {
      if (const auto* compute = std::get_if<Compute>(&step.action)) {
        add_stage(step.outputs[0], compute->body);
      } else if (const auto* call = std::get_if<Call>(&step.action); call != nullptr && has_edges(*call)) {
        fragile_.append_range(step.inputs);
      } else {
        add_other(step);
      }
    });
  }

  std::vector<bool> candidates_that_are_not_fragile() && {
    while (!fragile_.empty()) {
      const TensorId id = fragile_.back();
      fragile_.pop_back();
      is_candidate_[id] = false;
      fragile_.append_range(std::exchange(sources_[id], {}));
    }
    return std::move(is_candidate_);
  }

 private:
  void add_stage(TensorId output, const Expr& body) {
    const std::optional<Expr> sum = reduction_in(body);
    const bool is_learned = sum && is_learned_layer(graph_, *sum);
    const auto sources_of = [&](const Expr& value) {
      return loaded_tensors(is_learned ? replace(value, *sum, load(sum->type(), output, {})) : value);
    };
    const Exprs at_edges = edges_.values_at_edges(output, body);
    sources_[output] = sources_of(body);
    for (const Expr& value : at_edges) fragile_.append_range(sources_of(value));
    is_candidate_[output] = is_learned && has_only_learned_filters(graph_, *sum);
  }

  // Any tensor that enters or leaves the step or its blocks may depend on any other. Linking them in a cycle records
  // that with one link each.
  void add_other(const Step& step) {
    TensorIds receivers = step.outputs;
    for (const Block& block : step.blocks) receivers.append_range(block.parameters);
    if (receivers.empty()) return;
    for (std::size_t k = 0; k < receivers.size(); ++k)
      sources_[receivers[k]].push_back(receivers[(k + 1) % receivers.size()]);
    sources_[receivers[0]].append_range(step.inputs);
    for (const Block& block : step.blocks) sources_[receivers[0]].append_range(block.results);
  }

  const Graph& graph_;
  EdgeFinder edges_;
  std::vector<TensorIds> sources_;  // For each tensor, those whose errors it inherits.
  std::vector<bool> is_candidate_;
  TensorIds fragile_;  // The worklist: fragile tensors whose sources are not yet marked.
};

}  // namespace

std::vector<bool> sums_that_may_mix(const Graph& graph) {
  return graph.is_exact ? std::vector<bool>(graph.tensors.size()) : Fragility(graph).candidates_that_are_not_fragile();
}

void mark_tasks_that_may_mix(Graph& graph, const std::vector<bool>& may_mix) {
  std::set<std::string> plain;
  for_each_step(graph.main, [&](const Step& step) {
    const auto* run = std::get_if<RunTask>(&step.action);
    if (run != nullptr && !may_mix[step.outputs[0]]) plain.insert(run->key);
  });
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      if (auto* run = std::get_if<RunTask>(&step.action)) run->may_mix = !plain.contains(run->key);
    }
  });
}

}  // namespace tilewright
