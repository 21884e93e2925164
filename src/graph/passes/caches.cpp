#include "graph/passes/caches.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/patterns/cache_update.h"
#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

using Bodies = std::unordered_map<TensorId, Expr>;

Bodies bodies_in(const Block& block) {
  Bodies bodies;
  for (const Step& step : block.steps) {
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute != nullptr && !compute->body->contains(Op::kReduce)) bodies.emplace(step.outputs[0], compute->body);
  }
  return bodies;
}

// Follows one output back through selects, casts and views, to an input that it holds unchanged.
class PastFinder {
 public:
  PastFinder(const Graph& graph, const Bodies& bodies, std::size_t output)
      : graph_(graph), bodies_(bodies), output_(output), present_(graph[graph.main.results[output]].type) {}

  std::optional<Cache> find() { return find(load(present_.element, graph_.main.results[output_], axes_), 0, {}); }

 private:
  // `axis` is the last one along which a select on the way has put other data beside this.
  // `conditions` are those of such selects, where they hold.
  std::optional<Cache> find(const Expr& value, int axis, const Exprs& conditions) {
    constexpr int kMostVisits = 64;
    if (++visits_ > kMostVisits) return std::nullopt;
    if (value.op() == Op::kCast) return find(value[0], axis, conditions);
    if (value.op() == Op::kSelect) {
      Exprs if_true = conditions;
      if (reads_memory(value[1]) && reads_memory(value[2])) {
        axis = std::max(axis, compared_axis(value[0], axes_).value_or(0));
        if_true.push_back(value[0]);
      }
      return find(value[1], axis, if_true).or_else([&] { return find(value[2], axis, conditions); });
    }
    if (value.op() != Op::kLoad) return std::nullopt;
    const TensorType& type = graph_[value->id()].type;
    if (const auto body = bodies_.find(value->id()); body != bodies_.end())
      return find(Stage{type.shape, body->second}.at(value->operands), axis, conditions);
    const TensorIds& inputs = graph_.main.parameters;
    const auto input = std::ranges::find(inputs, value->id());
    if (input == inputs.end() || axis == 0 || type.element != present_.element || type.shape.size() != axes_.size())
      return std::nullopt;
    if (value[axis] != axes_[axis] && !type.shape[axis].is(1)) return std::nullopt;
    const Expr& stored = type.shape[axis];
    const Expr added = present_.shape[axis] - stored;
    // Even a concatenation may add a length that depends on the past's, such as that of a slice of positions.
    const bool is_kept_whole =
        stored.as_integer() || !depends_on(added, stored) || std::ranges::contains(conditions, axes_[axis] < stored);
    const bool appends = is_kept_whole && !added.is(0) && added->bounds.min >= 0;
    return Cache{static_cast<std::size_t>(input - inputs.begin()), output_, axis, appends};
  }

  const Graph& graph_;
  const Bodies& bodies_;
  std::size_t output_;
  const TensorType& present_;
  Exprs axes_ = axes_of(present_.shape);
  int visits_ = 0;
};

// A product of two activations.
bool has_attention(const Graph& graph) {
  std::vector<bool> varies(graph.tensors.size());
  for (const TensorId id : graph.main.parameters) varies[id] = true;
  const auto any_varies = [&](const TensorIds& ids) {
    return std::ranges::any_of(ids, [&](TensorId id) { return varies[id]; });
  };
  return std::ranges::any_of(graph.main.steps, [&](const Step& step) {
    for (const TensorId id : step.outputs) varies[id] = any_varies(step.inputs);
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute == nullptr || !is_contraction(compute->body)) return false;
    const Expr term = reduction_in(compute->body).value()[0];
    return any_varies(loaded_tensors(term[0])) && any_varies(loaded_tensors(term[1]));
  });
}

// The importer computes in float32, so it widens a cache of 16-bit floats, adds to that, and rounds the whole again.
// This rounds only the new rows, and has attention read the cache itself.
void update_in_own_type(const Cache& cache, Graph& graph, const Bodies& bodies) {
  TensorId& present = graph.main.results[cache.output];
  const TensorType type = graph[present].type;
  const Expr& rounded = bodies.at(present);
  if (!is_half(type.element) || rounded.op() != Op::kCast || rounded[0].op() != Op::kLoad) return;
  const TensorId wide = rounded[0]->id();
  if (!bodies.contains(wide) || bodies.at(wide).op() != Op::kSelect) return;

  const auto narrowed = [&](this const auto& self, const Expr& value) -> Expr {
    if (value.op() == Op::kSelect) return select(value[0], self(value[1]), self(value[2]));
    const bool is_computed = value.op() == Op::kLoad && bodies.contains(value->id());
    const Expr source =
        is_computed ? Stage{graph[value->id()].type.shape, bodies.at(value->id())}.at(value->operands) : value;
    return source.op() == Op::kCast && source[0].type() == type.element ? source[0] : cast(type.element, value);
  };
  std::vector<Step>& steps = graph.main.steps;
  const auto widening = std::ranges::find(steps, TensorIds{wide}, &Step::outputs);
  present = graph.add_tensor({.type = type});
  Step update{.outputs = {present}, .origins = widening->origins};
  set_body(update, narrowed(bodies.at(wide)));
  set_body(*widening, cast(DType::kFloat32, load(type.element, present, axes_of(type.shape))));
  steps.insert(widening, std::move(update));
}

}  // namespace

std::vector<Cache> caches_of(const Graph& graph) {
  const Bodies bodies = bodies_in(graph.main);
  std::vector<Cache> caches;
  for (std::size_t output = 0; output < graph.main.results.size(); ++output) {
    const std::optional<Cache> cache = PastFinder(graph, bodies, output).find();
    if (cache && !std::ranges::contains(caches, cache->input, &Cache::input)) caches.push_back(*cache);
  }
  // Outside a decoder, a concatenation is just that.
  if (!caches.empty() && !has_attention(graph)) {
    std::erase_if(caches, [&](const Cache& cache) {
      return graph[graph.main.parameters[cache.input]].type != graph[graph.main.results[cache.output]].type;
    });
  }
  return caches;
}

SizeValues sizes_implied_for_caches(const Graph& graph) {
  Exprs open;
  for (const Cache& cache : caches_of(graph)) open.append_range(graph[graph.main.parameters[cache.input]].type.shape);
  SizeValues sizes;
  for (const Step& step : graph.main.steps) {
    const auto* require = std::get_if<Require>(&step.action);
    for (const Expr& term : require != nullptr ? conjuncts(require->condition) : Exprs{}) {
      for (const std::size_t side : {0, 1}) {
        if (term.op() == Op::kEq && term[side].op() == Op::kSize && term[1 - side].as_integer() > 0 &&
            std::ranges::contains(open, term[side]))
          sizes.emplace(term[side]->name, term[1 - side]->integer);
      }
    }
  }
  return sizes;
}

void find_caches(Graph& graph) {
  graph.caches = caches_of(graph);
  if (graph.caches.empty()) return;
  graph.is_decoder = has_attention(graph);
  const Bodies bodies = bodies_in(graph.main);
  for (const Cache& cache : graph.caches) {
    update_in_own_type(cache, graph, bodies);
    graph[graph.main.parameters[cache.input]].keeping = Keeping::kInPlace;
  }
}

void check_before_updating(Graph& graph) {
  if (graph.caches.empty()) return;
  std::set<TensorId> tensors(graph.main.parameters.begin(), graph.main.parameters.end());
  std::set<std::string> sizes;
  for (const TensorId id : tensors) {
    for (const Expr& size : collect(graph[id].type.shape, Op::kSize)) sizes.insert(size->name);
  }
  const auto are_known = [&](const Exprs& values) {
    return std::ranges::all_of(collect(values, Op::kSize),
                               [&](const Expr& size) { return sizes.contains(size->name); });
  };
  const auto checks_early = [&](const Step& step) {
    if (!std::ranges::all_of(step.inputs, [&](TensorId id) { return graph[id].constant || tensors.contains(id); }))
      return false;
    if (const auto* require = std::get_if<Require>(&step.action)) return are_known({require->condition});
    if (const auto* bind = std::get_if<BindSize>(&step.action)) return sizes.insert(bind->symbol->name).second;
    const auto* run = std::get_if<RunTask>(&step.action);
    if (run == nullptr || !are_known(run->sizes) || cache_update_in(*run->task)) return false;
    const Expr& body = run->task->stages.back().body;
    return (!is_float(body.type()) || body->contains(Op::kChecked)) && tensors.insert(step.outputs[0]).second;
  };
  std::vector<Step> early;
  std::vector<Step> late;
  for (Step& step : graph.main.steps) (checks_early(step) ? early : late).push_back(std::move(step));
  early.append_range(late | std::views::as_rvalue);
  graph.main.steps = std::move(early);
}

}  // namespace tilewright
