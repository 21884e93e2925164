#include "frontend/operators/trees/tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "frontend/operators/calls.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/trees/splits.h"
#include "graph/patterns/forest.h"
#include "support/arithmetic.h"

namespace tilewright::frontend {
namespace {

using Votes = std::span<const Ensemble::Vote>;

constexpr std::int64_t kDeepestTree = 4096;

// The trees of each target, if each tree votes for just one and the targets have like numbers of trees.
std::optional<std::vector<std::vector<int>>> trees_by_target(const Ensemble& ensemble, std::int64_t targets) {
  constexpr std::int64_t kMostPadding = 4;
  const std::int64_t most_trees = kMostPadding * std::ssize(ensemble.trees);
  if (targets > most_trees) return std::nullopt;
  std::vector<std::vector<int>> groups(targets);
  for (const auto& [number, tree] : std::views::enumerate(ensemble.trees)) {
    std::optional<std::int64_t> only;
    for (const int position : tree) {
      const Ensemble::Fork& fork = ensemble.forks[position];
      for (const Ensemble::Vote& vote : fork.test == Ensemble::Test::kLeaf ? ensemble.votes_of(fork) : Votes{}) {
        if (std::exchange(only, vote.target).value_or(vote.target) != vote.target) return std::nullopt;
      }
    }
    std::vector<int>& group = groups[only.value_or(0)];
    group.push_back(static_cast<int>(number));
    if (std::ssize(group) * targets > most_trees) return std::nullopt;
  }
  return groups;
}

// The word that stands for a leaf: its value, or its row in a table of the distinct leaves.
class Leaves {
 public:
  Leaves(DType real, std::int64_t values, Reducer reducer)
      : real_(real), width_(padded(values)), reducer_(reducer), identity_(identity_of(reducer, real)->real) {}

  std::uint64_t word_of(Votes votes) {
    if (width_ == 1) {
      double value = identity_;
      for (const Ensemble::Vote& vote : votes) add(vote.weight, value);
      return bits_of(real_, std::isnan(value) ? NAN : value);  // Kernels have a use for the other NaNs.
    }
    const std::string_view bytes(reinterpret_cast<const char*>(votes.data()), votes.size_bytes());
    const auto [entry, is_new] = rows_.emplace(bytes, distinct_.size());
    if (is_new) distinct_.push_back(votes);
    return entry->second;
  }

  Array table(const Node& node) const {
    if (std::ssize(distinct_) * width_ > kLargestEnsemble)
      node.fail("its leaves would take more than ", kLargestEnsemble, " numbers, with one for every target");
    const Array table(real_, {std::ssize(distinct_), width_});
    for (std::int64_t position = 0; const Votes votes : distinct_) {
      std::vector<double> row(width_, identity_);
      for (const Ensemble::Vote& vote : votes) add(vote.weight, row[vote.target]);
      for (const double value : row) table.set_real(position++, value);
    }
    return table;
  }

 private:
  // To whole vectors, on every target.
  static std::int64_t padded(std::uint64_t values) {
    constexpr std::int64_t kMostLanes = 16;
    return values < kMostLanes ? static_cast<std::int64_t>(std::bit_ceil(values)) : round_up(values, kMostLanes);
  }

  void add(double weight, double& total) const {
    if (reducer_ == Reducer::kSum) {
      total += weight;
    } else {
      total = reducer_ == Reducer::kMin ? std::min(weight, total) : std::max(weight, total);
    }
  }

  DType real_;
  std::int64_t width_;
  Reducer reducer_;
  double identity_;
  std::vector<Votes> distinct_;
  std::unordered_map<std::string_view, std::uint64_t> rows_;
};

struct PlacedNode {
  std::uint64_t threshold = 0;
  int feature = Split::kNone;
  int key = 0;
  std::int64_t distance = 0;  // To its first child.
};

// Level by level, so that the nodes which most rows visit share their cache lines. Returns the tree's depth.
std::int64_t place(const std::vector<Split>& splits, std::vector<PlacedNode>& nodes) {
  const int root = static_cast<int>(splits.size()) - 1;
  std::vector<int> levels(splits.size(), -1);  // By the longest path, so that a shared child follows all its parents.
  levels[root] = 0;
  std::vector<int> parents;
  for (int position = root; position >= 0; --position) {
    const Split& split = splits[position];
    if (levels[position] < 0 || split.is_leaf()) continue;
    parents.push_back(position);
    for (const int child : {split.low, split.high}) levels[child] = std::max(levels[child], levels[position] + 1);
  }
  std::ranges::stable_sort(parents, {}, [&](int position) { return levels[position]; });

  std::vector<std::int64_t> first_child(splits.size());
  for (const auto [rank, parent] : std::views::enumerate(parents))
    first_child[parent] = std::ssize(nodes) + 1 + 2 * rank;
  const auto append = [&](int position) {
    const Split& split = splits[position];
    nodes.push_back(
        {split.threshold, split.feature, split.key, split.is_leaf() ? 0 : first_child[position] - std::ssize(nodes)});
  };
  append(root);
  for (const int parent : parents) {
    append(splits[parent].low);
    append(splits[parent].high);
  }
  return std::ranges::max(levels);
}

// The features that have keys, in rising order. They are copied together if there are many others between them.
Dims keyed_features(const Node& node, const Tensor& examples, const Ensemble& ensemble) {
  constexpr std::int64_t kSparse = 8;
  Dims tested;
  for (const Ensemble::Fork& fork : ensemble.forks) {
    if (fork.test != Ensemble::Test::kLeaf) tested.push_back(fork.feature);
  }
  if (tested.empty()) return tested;
  const std::int64_t last = std::ranges::max(tested);
  node.require(last < examples.extent(1), "a tree tests feature ", last, ", but the input is ", examples);
  std::vector<bool> is_tested(last + 1);
  std::erase_if(tested, [&](std::int64_t feature) {
    const bool is_repeat = is_tested[feature];
    is_tested[feature] = true;
    return is_repeat;
  });
  if (std::ssize(tested) * kSparse > last) return {std::from_range, std::views::iota(std::int64_t{0}, last + 1)};
  std::ranges::sort(tested);
  return tested;
}

struct Tables {
  Forest forest;
  std::vector<Array> arrays;  // The task's inputs after the first.
};

// Nothing if half of a word of the size of `real` cannot hold a node's fields.
std::optional<Tables> tables_in(DType real, const Node& node, const Ensemble& ensemble, const Dims& features,
                                Reducer reducer) {
  std::int64_t targets = 1;  // The last ones may have no votes, as a binary classifier's second class.
  for (const Ensemble::Vote& vote : ensemble.votes) targets = std::max(targets, vote.target + 1);
  const std::vector<int> all_trees(std::from_range, std::views::iota(0, static_cast<int>(ensemble.trees.size())));
  const std::vector groups = trees_by_target(ensemble, targets).value_or(std::vector<std::vector<int>>{all_trees});
  Forest forest{.examples = {.element = real},
                .features = std::ssize(features),
                .groups = std::ssize(groups),
                .trees = std::ssize(std::ranges::max(groups, {}, std::ranges::size)),
                .values = targets / std::ssize(groups),
                .reducer = reducer};

  Leaves leaves(real, forest.values, reducer);
  const LeafWords word_of = [&](Votes votes) { return leaves.word_of(votes); };
  std::vector<PlacedNode> nodes;
  std::vector<std::int32_t> roots;
  for (const std::vector<int>& group : groups) {
    for (std::int64_t k = 0; k < forest.trees; ++k) {
      roots.push_back(static_cast<std::int32_t>(nodes.size()));
      const std::vector<Split> splits = k < std::ssize(group)
                                            ? splits_of(ensemble, ensemble.trees[group[k]], real, word_of)
                                            : std::vector<Split>{{.threshold = word_of({})}};
      forest.depth = std::max(forest.depth, place(splits, nodes));
      if (forest.depth > kDeepestTree) node.fail("a tree is more than ", kDeepestTree, " tests deep");
      if (std::ssize(nodes) > kLargestEnsemble) node.fail("its trees take more than ", kLargestEnsemble, " nodes");
    }
  }
  forest.nodes = std::ssize(nodes);
  forest.keys_per_feature = std::ranges::max(nodes, {}, &PlacedNode::key).key + 1;
  if (forest.features == 0) forest.keys_per_feature = 1;

  const std::int64_t half = std::int64_t{1} << (4 * bytes_of(real));
  if (forest.keys() > half || std::ranges::max(nodes, {}, &PlacedNode::distance).distance >= half) return std::nullopt;
  const Array words(forest.word(), {forest.nodes, 2});
  for (std::int64_t position = 0; const auto& [threshold, feature, key, distance] : nodes) {
    const std::int64_t tested =
        feature == Split::kNone
            ? forest.keys() - 1
            : key * forest.features + (std::ranges::lower_bound(features, feature) - features.begin());
    words.set_integer(position++, static_cast<std::int64_t>(threshold));
    words.set_integer(position++, distance * half + tested);
  }
  Tables tables{forest, {words, Array::of(DType::kInt32, {forest.groups, forest.trees}, roots)}};
  if (forest.values > 1) tables.forest.leaf_table.assign_range(tables.arrays.emplace_back(leaves.table(node)).dims());
  return tables;
}

// No pass has anything to gain inside the walks, so they enter the graph as a finished task.
Tensor walked(GraphBuilder& builder, const Tensor& examples, Tables tables) {
  Forest& forest = tables.forest;
  Exprs sizes;
  for (const Expr& extent : examples.shape) {
    forest.examples.shape.push_back(extent.as_integer() ? extent : size_symbol(concat("s", sizes.size())));
    if (!extent.as_integer()) sizes.push_back(extent);
  }
  const auto task = std::make_shared<const Task>(task_of(forest));
  Step step{.action = RunTask{task, task_key(*task), sizes}, .inputs = {examples.id}};
  for (const Array& table : tables.arrays) step.inputs.push_back(builder.constant(table).id);
  return builder.add_step(std::move(step), {{examples.type, {examples.extent(0), forest.outputs()}}}).front();
}

}  // namespace

Tensor combined_votes(const Node& node, const Tensor& examples, const Ensemble& ensemble, Reducer reducer) {
  GraphBuilder& builder = node.builder();
  const Dims features = keyed_features(node, examples, ensemble);
  const bool needs_doubles = ensemble.has_doubles || examples.type == DType::kFloat64;
  std::optional<Tables> tables =
      needs_doubles ? std::nullopt : tables_in(DType::kFloat32, node, ensemble, features, reducer);
  if (!tables) tables = tables_in(DType::kFloat64, node, ensemble, features, reducer);

  const DType real = tables.value().forest.examples.element;
  const Shape shape{examples.extent(0), ensemble.targets};
  Expr nothing = identity_of(reducer, real);
  if (examples.extent(0).is(0)) return node.compute(shape, [&](const Exprs&) { return nothing; });
  // ONNX Runtime compares integers as float32.
  Tensor x = is_float(examples.type) ? examples : converted(builder, examples, DType::kFloat32);
  if (!features.empty() && features.back() >= std::ssize(features))
    x = node.apply("Gather", {x, builder.constant(list_array(features))}, {{"axis", 1}});
  Tensor votes = walked(builder, converted(builder, x, real), *std::move(tables));
  if (votes.shape == shape) return votes;
  return node.compute(shape, [&](const Exprs& i) { return select(i[1] < votes.extent(1), votes(i), nothing); });
}

}  // namespace tilewright::frontend
