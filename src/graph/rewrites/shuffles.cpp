// A channel shuffle deals out the pieces of a concatenation like cards. A sum over the channels does not care for their
// order, so it can read the pieces where they lie, with its weights in the order that undoes the shuffle.
#include <algorithm>
#include <map>
#include <ranges>

#include "graph/dataflow.h"
#include "graph/passes/constants.h"
#include "graph/rewrites/rewrites.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

constexpr std::int64_t kMostGroups = 8;
constexpr int kLargestTree = 300;

// Along one dimension, element i comes from piece i % groups.
struct Shuffle {
  Stage stage;  // In terms of the pieces.
  std::size_t dimension = 0;
  std::int64_t groups = 1;
};

bool divides(const Expr& expr) {
  Exprs divisions = collect(expr, Op::kFloorDiv);
  divisions.append_range(collect(expr, Op::kFloorMod));
  return std::ranges::any_of(divisions, [](const Expr& division) { return division->contains(Op::kAxis); });
}

// The elements 0, groups, 2 * groups, ... of one dimension, then 1, groups + 1, ..., and so on.
Stage unshuffled(const Stage& stage, std::size_t dimension, std::int64_t groups) {
  Exprs indices = axes_of(stage.shape);
  const Expr position = indices[dimension];
  const Expr length = floor_div(stage.shape[dimension], groups);
  const Expr within = axis("within", length);
  Expr body;
  for (std::int64_t group = groups; group-- > 0;) {
    indices[dimension] = within * groups + group;
    const Expr piece = substitute(stage.at(indices), {{within->name, position - length * group}});
    body = group + 1 == groups ? piece : select(position < length * (group + 1), piece, body);
  }
  return {stage.shape, body};
}

std::optional<Shuffle> shuffle_in(const Stage& stage) {
  const Exprs choices = collect(stage.body, Op::kSelect);
  if (std::ranges::none_of(choices, [](const Expr& choice) { return divides(choice[0]); })) return std::nullopt;
  for (const auto& [dimension, extent] : std::views::enumerate(stage.shape)) {
    const std::int64_t length = extent.as_integer().value_or(0);
    for (std::int64_t groups = 2; groups <= std::min(kMostGroups, length / 2); ++groups) {
      if (length % groups == 0 && !divides(unshuffled(stage, dimension, groups).body))
        return Shuffle{stage, static_cast<std::size_t>(dimension), groups};
    }
  }
  return std::nullopt;
}

class Unshuffler {
 public:
  Unshuffler(Graph& graph, const IsWanted& is_wanted) : graph_(graph), is_wanted_(is_wanted) {}

  void run(Block& block) && {
    for (Step& step : block.steps) {
      if (const auto* compute = std::get_if<Compute>(&step.action)) {
        if (!follow_view(step.outputs[0], compute->body)) {
          if (is_contraction(compute->body)) read_pieces_in_place(step);
          for (const TensorId input : step.inputs) copy_from_pieces(input);
        }
        positions_[step.outputs[0]] = steps_.size();
      }
      steps_.push_back(std::move(step));
    }
    block.steps = std::move(steps_);
  }

 private:
  // Notes concatenations, and the reshapes, transpositions and slices of those. Returns whether it is one of the
  // latter.
  bool follow_view(TensorId id, const Expr& body) {
    const Shape& shape = graph_[id].type.shape;
    if (body.op() == Op::kSelect && !body->contains(Op::kReduce) && arithmetic_cost(body) == 0 &&
        collect(body, Op::kLoad).size() > 1)
      concatenations_.emplace(id, Stage{shape, body});
    if (body.op() != Op::kLoad || !concatenations_.contains(body->id()) ||
        !std::ranges::all_of(body->operands, is_regular_index))
      return false;
    const Stage view{shape, concatenations_.at(body->id()).at(body->operands)};
    if (view.body->tree_size > kLargestTree) return false;
    concatenations_.emplace(id, view);
    if (std::optional<Shuffle> shuffle = shuffle_in(view)) shuffles_.emplace(id, *std::move(shuffle));
    return true;
  }

  void read_pieces_in_place(Step& step) {
    const Expr body = std::get<Compute>(step.action).body;
    const Expr sum = reduction_in(body).value();
    const Expr& factor = sum[0][0];
    const Expr& weights = sum[0][1];
    const Exprs loads = collect(factor, Op::kLoad);
    if (loads.size() != 1 || !shuffles_.contains(loads[0]->id()) || weights.op() != Op::kLoad ||
        !is_constant(graph_, weights) || is_packed(graph_[weights->id()].keeping))
      return;
    const Expr& data = loads[0];
    const auto& [shuffled, dimension, groups] = shuffles_.at(data->id());
    const Expr& channel = data[dimension];
    if (!std::ranges::contains(reduction_axes(sum), channel) || extent_of(channel) != shuffled.shape[dimension]) return;
    Exprs other_indices = data->operands;
    other_indices[dimension] = 0;
    if (depends_on(replace(factor, data, with_operands(data, other_indices)), channel) || !is_wanted_(data->id()))
      return;

    const Stage pieces = unshuffled(shuffled, dimension, groups);
    const TensorId id = graph_.add_tensor({.type = pieces.type()});
    set_body(steps_.emplace_back(Step{.outputs = {id}, .origins = step.origins}), pieces.body);
    const Expr length = floor_div(extent_of(channel), groups);
    const Expr dealt = floor_mod(channel, length) * groups + floor_div(channel, length);
    const Expr term = replace(factor, data, load(data.type(), id, data->operands)) *
                      tabulated(graph_, substitute(weights, {{channel->name, dealt}}));
    set_body(step, replace(body, sum, reduce(Reducer::kSum, reduction_axes(sum), term)));
  }

  // Any other reader needs the shuffled order. It gets a copy of its own part, and the concatenation is never made.
  void copy_from_pieces(TensorId id) {
    if (shuffles_.contains(id) && is_wanted_(id)) set_body(steps_[positions_.at(id)], shuffles_.at(id).stage.body);
  }

  Graph& graph_;
  const IsWanted& is_wanted_;
  std::vector<Step> steps_;
  std::map<TensorId, std::size_t> positions_;
  std::map<TensorId, Stage> concatenations_;  // Each in terms of its pieces.
  std::map<TensorId, Shuffle> shuffles_;
};

}  // namespace

void undo_shuffles(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) { Unshuffler(graph, is_wanted).run(block); });
}

}  // namespace tilewright
