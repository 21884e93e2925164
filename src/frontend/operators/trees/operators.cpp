// TreeEnsembleRegressor, TreeEnsembleClassifier and TreeEnsemble. The specification leaves much open about their
// outputs, and converters write what ONNX Runtime needs, so this does what that does.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "frontend/operators/calls.h"
#include "frontend/operators/classical/scores.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/trees/tables.h"

namespace tilewright::frontend {
namespace {

// In the order of TreeEnsemble's numbers for them.
const std::vector<std::string_view> kAggregates{"AVERAGE", "SUM", "MIN", "MAX"};
const std::vector<std::string_view> kTransforms{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};

Tensor rows_of(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 1, 2);
  return x.rank() == 1 ? reshaped(node, x, {1, x.extent(0)}) : x;
}

bool is_negative(const Ensemble::Vote& vote) { return vote.weight < 0; }

// Most leaves of a random forest give one class the same weight. Counting in units of that is exact in any order, so
// a tied vote stays tied, whatever the batch and the threads.
Tensor tallied(const Node& node, const Tensor& examples, const Ensemble& ensemble, Reducer reducer) {
  const auto weights = ensemble.votes | std::views::transform(&Ensemble::Vote::weight);
  const double unit = weights.empty() ? 0 : std::ranges::max(weights);
  const std::int64_t cast_votes = std::ssize(weights) - std::ranges::count(weights, 0.0);
  const bool counts = reducer == Reducer::kSum && unit > 0 && unit < 1 &&
                      std::ranges::none_of(ensemble.votes, is_negative) &&
                      2 * std::ranges::count(weights, unit) > cast_votes;
  if (!counts) return combined_votes(node, examples, ensemble, reducer);
  Ensemble in_units = ensemble;
  for (Ensemble::Vote& vote : in_units.votes) vote.weight /= unit;
  return mapped(node, combined_votes(node, examples, in_units, reducer),
                [&](const Expr& count) { return count * unit; });
}

// The votes that each row gets, and whether a target gets any.
class Poll {
 public:
  Poll(const Node& node, const Ensemble& ensemble, Reducer reducer)
      : node_(node), ensemble_(ensemble), totals_(tallied(node, examples_, ensemble, reducer)) {
    for (const Ensemble::Vote& vote : ensemble.votes) voted_for_.insert(vote.target);
    for (const std::vector<int>& tree : ensemble.trees) add_certain_targets(tree);
    totals_tell_ = reducer == Reducer::kSum && std::ranges::all_of(ensemble.votes, [](const auto& vote) {
                     return static_cast<float>(vote.weight) > 0;
                   });
  }

  const Tensor& totals() const { return totals_; }
  std::size_t targets_voted_for() const { return voted_for_.size(); }

  // Whether every row votes for every target.
  bool is_certain() const { return std::ssize(certain_) == ensemble_.targets; }

  // `at` is a row and a target.
  Expr has_votes(const Exprs& at) {
    const std::optional<std::int64_t> target = at[1].as_integer();
    if (target ? certain_.contains(*target) : is_certain()) return true;
    if (target && !voted_for_.contains(*target)) return false;
    if (totals_tell_) return totals_(at) > 0;
    if (!counts_) {
      Ensemble counting = ensemble_;
      for (Ensemble::Vote& vote : counting.votes) vote.weight = 1;
      counts_ = combined_votes(node_, examples_, counting, Reducer::kSum);
    }
    return (*counts_)(at) > 0;
  }

 private:
  // Those that all the tree's leaves vote for.
  void add_certain_targets(const std::vector<int>& tree) {
    if (certain_.size() == voted_for_.size()) return;
    std::map<std::int64_t, std::int64_t> streaks;  // Of leaves from the first on.
    std::int64_t leaves = 0;
    for (const int position : tree) {
      const Ensemble::Fork& fork = ensemble_.forks[position];
      if (fork.test != Ensemble::Test::kLeaf) continue;
      for (const Ensemble::Vote& vote : ensemble_.votes_of(fork)) {
        if (std::int64_t& streak = streaks[vote.target]; streak == leaves) ++streak;
      }
      ++leaves;
    }
    for (const auto& [target, streak] : streaks) {
      if (streak == leaves) certain_.insert(target);
    }
  }

  const Node& node_;
  const Ensemble& ensemble_;
  Tensor examples_ = rows_of(node_);
  Tensor totals_;
  std::set<std::int64_t> voted_for_;
  std::set<std::int64_t> certain_;  // Targets that every row votes for.
  bool totals_tell_ = false;
  std::optional<Tensor> counts_;
};

// One for each target, or none. A binary classifier may have a single one.
std::vector<double> base_values(const Node& node, std::int64_t targets, bool is_binary = false) {
  std::vector<double> values = reals_in_either_form(node, "base_values");
  if (!values.empty() && std::ssize(values) != targets && !(is_binary && values.size() == 1))
    node.fail("it has ", values.size(), " base values for ", targets, " scores");
  return values;
}

Tensor plus_base(const Node& node, const Tensor& scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  const Tensor list = node.builder().constant(Array::of(DType::kFloat64, {std::ssize(base)}, base));
  return combined(node, Op::kAdd, scores, converted(node.builder(), list, scores.type));
}

// Of the transforms, a single score gets only PROBIT.
Tensor transformed(const Node& node, const Tensor& scores, std::string_view transform) {
  const bool is_skipped = scores.extent(1).is(1) && transform != "PROBIT";
  return converted(node.builder(), is_skipped ? scores : post_transformed(node, scores, transform), DType::kFloat32);
}

// A target without votes scores zero. If it is the only one, it still gets its base value.
Tensor aggregated(const Node& node, const Ensemble& ensemble, std::string_view aggregate,
                  const std::vector<double>& base) {
  const Reducer reducer = aggregate == "MIN" ? Reducer::kMin : aggregate == "MAX" ? Reducer::kMax : Reducer::kSum;
  Poll poll(node, ensemble, reducer);
  const auto where_voted = [&](const Tensor& x) {
    return poll.is_certain()
               ? x
               : node.compute(x.shape, [&](const Exprs& i) { return select(poll.has_votes(i), x(i), 0); });
  };
  Tensor scores = reducer == Reducer::kSum ? poll.totals() : where_voted(poll.totals());
  if (aggregate == "AVERAGE") scores = mapped(node, scores, [&](const Expr& x) { return x / ensemble.trees.size(); });
  scores = plus_base(node, scores, base);
  return base.size() > 1 ? where_voted(scores) : scores;
}

Tensor lower_regressor(const Node& node) {
  const Ensemble ensemble = ensemble_with_ids(node, "target", node.integer("n_targets"));
  const std::string aggregate = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const Tensor scores = aggregated(node, ensemble, aggregate, base_values(node, ensemble.targets));
  return transformed(node, scores, post_transform_of(node));
}

std::string_view numbered_choice(const Node& node, std::string_view name, const std::vector<std::string_view>& choices,
                                 std::int64_t otherwise) {
  const std::int64_t number = node.integer(name, otherwise);
  if (number < 0 || number >= std::ssize(choices))
    node.fail("the attribute '", name, "' is ", number, ", but must be 0 to ", choices.size() - 1);
  return choices[number];
}

Tensor lower_tree_ensemble(const Node& node) {
  const Tensor scores =
      aggregated(node, ensemble_with_positions(node), numbered_choice(node, "aggregate_function", kAggregates, 1), {});
  // Here the specification is clear, and ONNX Runtime has SOFTMAX and LOGISTIC the wrong way round.
  const std::string_view transform = numbered_choice(node, "post_transform", kTransforms, 0);
  return converted(node.builder(), post_transformed(node, scores, transform), node.input(0).type);
}

// Converters give a binary classifier votes for the first class alone, which stand for the second. They are its
// probability if none is negative, and else its margin.
Values binary_outputs(const Node& node, const Ensemble& ensemble, const Tensor& labels) {
  Poll poll(node, ensemble, Reducer::kSum);
  const Tensor& totals = poll.totals();
  const std::vector<double> base = base_values(node, 2, true);
  const std::string transform = post_transform_of(node);
  const bool has_one_class = poll.targets_voted_for() == 1;
  const bool is_probability = has_one_class && std::ranges::none_of(ensemble.votes, is_negative);

  const auto has_second = [&](const Expr& row) { return poll.has_votes({row, 1}); };
  const auto second = [&](const Expr& row) {
    return select(has_second(row), base.size() == 2 ? totals({row, 0}) + base[1] : totals({row, 1}), 0);
  };
  const auto first = [&](const Expr& row) {
    const Expr own = base.empty() ? totals({row, 0}) : totals({row, 0}) + base[0];
    return select(poll.has_votes({row, 0}), select(base.size() == 2 && has_second(row), -second(row), own), 0);
  };
  const auto is_single = [&](const Expr& row) { return base.size() < 2 && !has_second(row); };

  const Tensor chosen = node.compute({totals.extent(0)}, [&](const Exprs& i) {
    const Expr is_second = select(has_second(i[0]), second(i[0]), first(i[0])) > (is_probability ? 0.5 : 0.0);
    if (!has_one_class && labels.type != DType::kString) return cast(DType::kInt64, is_second);
    return select(is_second, labels({1}), labels({0}));
  });
  const Tensor scores = node.compute(totals.shape, [&](const Exprs& i) {
    const Expr opposite = (is_probability && transform != "LOGISTIC" ? 1 : 0) - first(i[0]);
    return select(is_single(i[0]), select(eq(i[1], 0), opposite, first(i[0])),
                  select(eq(i[1], 0), first(i[0]), second(i[0])));
  });
  const Tensor shares = post_transformed(node, scores, transform);
  return Tensors{chosen, node.compute(scores.shape, [&](const Exprs& i) {
                   const Expr skips_softmax = transform.starts_with("SOFTMAX") && is_single(i[0]);
                   return cast(DType::kFloat32, select(skips_softmax, scores(i), shares(i)));
                 })};
}

Values lower_classifier(const Node& node) {
  const Tensor labels = class_labels(node, "classlabels_int64s");
  const Ensemble ensemble = ensemble_with_ids(node, "class", labels.extent(0).as_integer().value());
  if (ensemble.targets == 2) return binary_outputs(node, ensemble, labels);

  Poll poll(node, ensemble, Reducer::kSum);
  const std::vector<double> base = base_values(node, ensemble.targets);
  const Tensor scores = plus_base(node, poll.totals(), base);
  // A class with neither votes nor a base value scores zero, but is not chosen.
  const Tensor candidates = node.compute(scores.shape, [&](const Exprs& i) {
    return base.empty() ? select(poll.has_votes(i), scores(i), -INFINITY) : scores(i);
  });
  return Tensors{best_labels(node, labels, candidates), transformed(node, scores, post_transform_of(node))};
}

}  // namespace

void add_tree_operators(OperatorTable& table) {
  table.add_to_domain("ai.onnx.ml", "TreeEnsemble", lower_tree_ensemble);
  table.add_to_domain("ai.onnx.ml", "TreeEnsembleClassifier", lower_classifier, Halves::kKept);
  table.add_to_domain("ai.onnx.ml", "TreeEnsembleRegressor", lower_regressor, Halves::kKept);
}

}  // namespace tilewright::frontend
