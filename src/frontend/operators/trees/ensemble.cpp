#include "frontend/operators/trees/ensemble.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

namespace tilewright::frontend {
namespace {

using Test = Ensemble::Test;

// In the order of TreeEnsemble's numbers for them.
enum class Mode : std::uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember, kLeaf };
constexpr std::array<std::string_view, 8> kModeNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                                     "BRANCH_EQ",  "BRANCH_NEQ", "",           "LEAF"};

// Reads attributes that have a value for each node, or for each vote.
class Lists {
 public:
  Lists(const Node& node, std::string first) : node_(node), first_(std::move(first)) {}

  const Dims& first() const { return first_values_; }
  Dims integers(const std::string& name) const { return checked(name, node_.integers(name)); }
  Dims flags(const std::string& name) const {
    return node_.integers(name).empty() ? Dims(first_values_.size()) : integers(name);
  }

  template <typename List>
  List checked(const std::string& name, List values) const {
    if (values.size() != first_values_.size()) {
      node_.fail("the attribute '", name, "' has ", values.size(), " values, but '", first_, "' has ",
                 first_values_.size());
    }
    return values;
  }

 private:
  const Node& node_;
  std::string first_;
  Dims first_values_ = node_.integers(first_);
};

std::vector<double> numbers_in(const Node& node, const std::string& name) {
  const Array& array = node.array(name);
  if (!is_float(array.type()) && !is_integer(array.type())) node.fail("the attribute '", name, "' must hold numbers");
  std::vector<double> numbers(array.size());
  for (const auto [position, number] : std::views::enumerate(numbers)) number = array.real_at(position);
  return numbers;
}

bool holds_doubles(const Node& node, const std::string& name) {
  return node.has_attribute(name) && node.array(name).type() == DType::kFloat64;
}

// A value of the attribute `name` that counts among `count` things.
int position_among(const Node& node, std::int64_t count, std::string_view things, std::int64_t position,
                   std::string_view name) {
  if (position < 0 || position >= count)
    node.fail("the attribute '", name, "' holds ", position, ", but there are ", count, " ", things);
  return static_cast<int>(position);
}

Ensemble empty_ensemble(const Node& node, std::int64_t targets) {
  if (targets < 1 || targets > kLargestEnsemble)
    node.fail("it has ", targets, " targets, but must have 1 to ", kLargestEnsemble);
  return {.targets = targets};
}

struct Branch {
  Mode mode = Mode::kAtMost;
  std::int64_t feature = 0;
  std::span<const double> operands;
  bool tracks_missing = false;  // NaN takes the true side, as it does anyway if the mode is kUnequal.
  int if_true = 0;
  int if_false = 0;
};

void add_branch(const Node& node, Branch branch, Ensemble& ensemble) {
  if (branch.feature < 0 || branch.feature >= std::numeric_limits<int>::max())
    node.fail("the attribute 'nodes_featureids' holds ", branch.feature, ", which is no feature's position");
  Ensemble::Fork fork{.test = Test::kMember,
                      .holds_for_nan = branch.tracks_missing || branch.mode == Mode::kUnequal,
                      .feature = static_cast<int>(branch.feature),
                      .if_true = branch.if_true,
                      .if_false = branch.if_false,
                      .first = static_cast<int>(ensemble.operands.size())};
  // Nothing compares with NaN, so such a threshold leaves an empty set.
  if (branch.mode != Mode::kMember && std::isnan(branch.operands.front())) branch.operands = {};
  const bool orders = branch.mode <= Mode::kAbove && !branch.operands.empty();
  if (orders) fork.test = branch.mode == Mode::kAtMost || branch.mode == Mode::kAbove ? Test::kAtMost : Test::kBelow;
  if (branch.mode == Mode::kUnequal || (orders && branch.mode >= Mode::kAtLeast)) {
    std::swap(fork.if_true, fork.if_false);
    fork.holds_for_nan = !fork.holds_for_nan;
  }
  fork.count = static_cast<int>(branch.operands.size());
  ensemble.operands.append_range(branch.operands);
  ensemble.forks.push_back(fork);
}

// A depth-first search from each root. `describe` names a fork.
void list_trees(const Node& node, const std::vector<int>& roots, const std::function<std::string(int)>& describe,
                Ensemble& ensemble) {
  if (roots.empty()) node.fail("it has no trees");
  enum class State : std::uint8_t { kUnseen, kOpen, kListed };
  std::vector<State> states(ensemble.forks.size());
  std::int64_t listed = 0;
  for (const int root : roots) {
    std::vector<int>& tree = ensemble.trees.emplace_back();
    for (std::vector<int> path{root}; !path.empty();) {
      const Ensemble::Fork& fork = ensemble.forks[path.back()];
      states[path.back()] = State::kOpen;
      const int child = states[fork.if_true] != State::kListed ? fork.if_true : fork.if_false;
      if (fork.test == Test::kLeaf || states[child] == State::kListed) {
        states[tree.emplace_back(path.back())] = State::kListed;
        path.pop_back();
      } else if (states[child] == State::kOpen) {
        node.fail(describe(child), " is its own descendant, so the tree has a cycle");
      } else {
        path.push_back(child);
      }
    }
    for (const int fork : tree) states[fork] = State::kUnseen;
    listed += std::ssize(tree);
    if (listed > kLargestEnsemble) node.fail("its trees have more than ", kLargestEnsemble, " nodes");
  }
}

// Finds a node by its tree's id and its own.
class NodeIds {
 public:
  NodeIds(const Node& node, const Dims& trees, const Dims& ids) : node_(node), trees_(trees), ids_(ids) {
    std::ranges::iota(sorted_, 0);
    const auto name = [&](int position) { return name_of(position); };
    if (!std::ranges::is_sorted(sorted_, {}, name)) std::ranges::sort(sorted_, {}, name);
    if (const auto twin = std::ranges::adjacent_find(sorted_, {}, name); twin != sorted_.end())
      node.fail(describe(*twin), " is listed twice");
  }

  // Converters list a tree's nodes by their ids, so a node `near` it usually tells where it is.
  int find(std::int64_t tree, std::int64_t id, int near, std::string_view attribute) const {
    const Name wanted{tree, id};
    const std::uint64_t guess = near + static_cast<std::uint64_t>(id) - static_cast<std::uint64_t>(ids_[near]);
    if (guess < ids_.size() && name_of(static_cast<int>(guess)) == wanted) return static_cast<int>(guess);
    const auto found = std::ranges::lower_bound(sorted_, wanted, {}, [&](int position) { return name_of(position); });
    if (found == sorted_.end() || name_of(*found) != wanted)
      node_.fail("the attribute '", attribute, "' names node ", id, " of tree ", tree, ", which does not exist");
    return *found;
  }

  std::string describe(int position) const { return concat("node ", ids_[position], " of tree ", trees_[position]); }

 private:
  using Name = std::pair<std::int64_t, std::int64_t>;
  Name name_of(int position) const { return {trees_[position], ids_[position]}; }

  const Node& node_;
  const Dims& trees_;
  const Dims& ids_;
  std::vector<int> sorted_ = std::vector<int>(ids_.size());
};

Mode mode_named(const Node& node, const std::string& name) {
  const auto* found = std::ranges::find(kModeNames, name);
  if (name.empty() || found == kModeNames.end())
    node.fail("the attribute 'nodes_modes' holds the unknown '", name, "'");
  return static_cast<Mode>(found - kModeNames.begin());
}

void add_votes(const Node& node, const std::string& prefix, const NodeIds& ids, Ensemble& ensemble) {
  const std::string nodes_name = prefix + "_nodeids";
  const std::string targets_name = prefix + "_ids";
  const Lists lists(node, prefix + "_treeids");
  const Dims nodes = lists.integers(nodes_name);
  const Dims targets = lists.integers(targets_name);
  const std::vector weights = lists.checked(prefix + "_weights", reals_in_either_form(node, prefix + "_weights"));

  std::vector<std::pair<int, Ensemble::Vote>> votes;
  int leaf = 0;
  for (const auto [tree, id, target, weight] : std::views::zip(lists.first(), nodes, targets, weights)) {
    leaf = ids.find(tree, id, leaf, nodes_name);
    position_among(node, ensemble.targets, prefix == "class" ? "classes" : "targets", target, targets_name);
    // Old versions of onnxmltools gave weights to inner nodes too, where they mean nothing.
    if (ensemble.forks[leaf].test == Test::kLeaf) votes.push_back({leaf, {target, weight}});
  }
  const auto leaf_of = [](const auto& vote) { return vote.first; };
  if (!std::ranges::is_sorted(votes, {}, leaf_of)) std::ranges::stable_sort(votes, {}, leaf_of);
  for (const auto& [position, vote] : votes) {
    Ensemble::Fork& voter = ensemble.forks[position];
    if (voter.count++ == 0) voter.first = static_cast<int>(ensemble.votes.size());
    ensemble.votes.push_back(vote);
  }
}

}  // namespace

std::vector<double> reals_in_either_form(const Node& node, const std::string& name) {
  const std::vector<float> floats = node.reals(name);
  if (!node.has_attribute(name + "_as_tensor")) return {floats.begin(), floats.end()};
  if (!floats.empty()) node.fail("it has both '", name, "' and '", name, "_as_tensor'");
  return numbers_in(node, name + "_as_tensor");
}

Ensemble ensemble_with_ids(const Node& node, const std::string& prefix, std::int64_t targets) {
  for (const char* name : {"nodes_hitrates", "nodes_hitrates_as_tensor"}) node.ignore(name);
  Ensemble ensemble = empty_ensemble(node, targets);
  ensemble.has_doubles =
      holds_doubles(node, "nodes_values_as_tensor") || holds_doubles(node, prefix + "_weights_as_tensor");
  const Lists lists(node, "nodes_treeids");
  const Dims& trees = lists.first();
  if (trees.empty()) node.fail("it has no trees");
  const Dims own_ids = lists.integers("nodes_nodeids");
  const Dims features = lists.integers("nodes_featureids");
  const Dims true_ids = lists.integers("nodes_truenodeids");
  const Dims false_ids = lists.integers("nodes_falsenodeids");
  const Dims tracks_missing = lists.flags("nodes_missing_value_tracks_true");
  const Names modes = lists.checked("nodes_modes", node.texts("nodes_modes"));
  const std::vector values = lists.checked("nodes_values", reals_in_either_form(node, "nodes_values"));

  const NodeIds ids(node, trees, own_ids);
  std::set<std::int64_t> started;
  std::vector<int> roots;
  for (int k = 0; k < std::ssize(trees); ++k) {
    if ((k == 0 || trees[k] != trees[k - 1]) && started.insert(trees[k]).second) roots.push_back(k);
    const Mode mode = mode_named(node, modes[k]);
    if (mode == Mode::kLeaf) {
      ensemble.forks.emplace_back();
      continue;
    }
    add_branch(node,
               {.mode = mode,
                .feature = features[k],
                .operands = {&values[k], 1},
                .tracks_missing = tracks_missing[k] != 0,
                .if_true = ids.find(trees[k], true_ids[k], k, "nodes_truenodeids"),
                .if_false = ids.find(trees[k], false_ids[k], k, "nodes_falsenodeids")},
               ensemble);
  }
  add_votes(node, prefix, ids, ensemble);
  list_trees(node, roots, [&](int fork) { return ids.describe(fork); }, ensemble);
  return ensemble;
}

Ensemble ensemble_with_positions(const Node& node) {
  node.ignore("nodes_hitrates");
  Ensemble ensemble = empty_ensemble(node, node.integer("n_targets"));
  ensemble.has_doubles = holds_doubles(node, "nodes_splits") || holds_doubles(node, "leaf_weights");
  const Lists branches(node, "nodes_featureids");
  const Lists leaves(node, "leaf_targetids");
  const std::int64_t branch_count = std::ssize(branches.first());
  const auto children_on = [&](const std::string& side) {
    const std::string name = concat("nodes_", side, "nodeids");
    const Dims are_leaves = branches.integers(concat("nodes_", side, "leafs"));
    Dims children = branches.integers(name);
    for (const auto [child, is_leaf] : std::views::zip(children, are_leaves)) {
      child = is_leaf != 0 ? branch_count + position_among(node, std::ssize(leaves.first()), "leaves", child, name)
                           : position_among(node, branch_count, "nodes", child, name);
    }
    return children;
  };
  const Dims if_true = children_on("true");
  const Dims if_false = children_on("false");
  const Dims tracks_missing = branches.flags("nodes_missing_value_tracks_true");
  const std::vector modes = branches.checked("nodes_modes", numbers_in(node, "nodes_modes"));
  const std::vector splits = branches.checked("nodes_splits", numbers_in(node, "nodes_splits"));
  const std::vector members =
      node.has_attribute("membership_values") ? numbers_in(node, "membership_values") : std::vector<double>{};

  std::span unread(members);
  for (int k = 0; k < branch_count; ++k) {
    if (!(modes[k] >= 0 && modes[k] <= std::to_underlying(Mode::kMember)))
      node.fail("the attribute 'nodes_modes' holds ", modes[k], ", but modes are 0 to 6");
    const auto mode = static_cast<Mode>(modes[k]);
    std::span operands(&splits[k], 1);
    if (mode == Mode::kMember) {
      if (unread.empty()) node.fail("the attribute 'membership_values' has no set for node ", k);
      operands = {unread.begin(), std::ranges::find_if(unread, [](double value) { return std::isnan(value); })};
      unread = unread.subspan(std::min(operands.size() + 1, unread.size()));
    }
    add_branch(node,
               {.mode = mode,
                .feature = branches.first()[k],
                .operands = operands,
                .tracks_missing = tracks_missing[k] != 0,
                .if_true = static_cast<int>(if_true[k]),
                .if_false = static_cast<int>(if_false[k])},
               ensemble);
  }
  const std::vector weights = leaves.checked("leaf_weights", numbers_in(node, "leaf_weights"));
  for (const auto [target, weight] : std::views::zip(leaves.first(), weights)) {
    ensemble.forks.push_back({.first = static_cast<int>(ensemble.votes.size()), .count = 1});
    ensemble.votes.push_back({position_among(node, ensemble.targets, "targets", target, "leaf_targetids"), weight});
  }

  std::vector<int> roots;
  for (const std::int64_t root : node.integers("tree_roots"))
    roots.push_back(position_among(node, branch_count, "nodes", root, "tree_roots"));
  list_trees(node, roots, [](int fork) { return concat("node ", fork); }, ensemble);
  return ensemble;
}

}  // namespace tilewright::frontend
