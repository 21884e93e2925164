// Tail duplication. Every tensor has a static rank, but the branches of an If need not agree on it. Then the nodes that
// follow (its followers) move into both branches, until the ranks of the results do agree:
//
//   y = If(c) { Squeeze(x) } else { x }          z = If(c) { Add(Squeeze(x), w) } else { Add(x, w) }
//   z = Add(y, w)
#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/open_block.h"

namespace tilewright::frontend {
namespace {

// Each moved node is compiled twice, and one under several such Ifs twice for each.
constexpr std::size_t kMostMovedNodes = 64;
constexpr std::int64_t kMostRedraftedNodes = 20'000;

using Nodes = std::deque<const NodeDef*>;

// The branch of `node`, then the followers. None if a name of the branch would shadow one that the followers use.
std::optional<GraphDef> continued(GraphDef branch, const NodeDef& node, const Nodes& followers, const Names& outputs) {
  std::unordered_set<std::string> own;
  for (const auto& [name, array] : branch.initializers) own.insert(name);
  for (const NodeDef& inner : branch.nodes) own.insert_range(inner.outputs);
  own.erase("");
  const auto is_own = [&](const std::string& name) { return own.contains(name); };

  for (const auto& [result, name] : std::views::zip(branch.outputs, node.outputs)) {
    if (result.name == name) {
      own.erase(name);
    } else {
      branch.nodes.push_back({.name = node.name, .op_type = "Identity", .inputs = {result.name}, .outputs = {name}});
    }
  }
  if (std::ranges::any_of(node.outputs, is_own)) return std::nullopt;
  for (const NodeDef* follower : followers) {
    if (std::ranges::any_of(names_read_by(*follower), is_own) || std::ranges::any_of(follower->outputs, is_own)) {
      return std::nullopt;
    }
    branch.nodes.push_back(*follower);
  }
  branch.outputs.clear();
  for (const std::string& name : outputs) branch.outputs.push_back({.name = name});
  return branch;
}

std::optional<NodeDef> with_followers(const NodeDef& node, const Nodes& followers, const Names& outputs) {
  NodeDef longer = node;
  longer.outputs = outputs;
  for (auto& [name, attribute] : longer.attributes) {
    auto* branch = std::get_if<std::shared_ptr<const GraphDef>>(&attribute);
    std::optional<GraphDef> whole = branch != nullptr ? continued(**branch, node, followers, outputs) : std::nullopt;
    if (!whole) return std::nullopt;
    *branch = std::make_shared<const GraphDef>(*std::move(whole));
  }
  return longer;
}

}  // namespace

Names still_needed(const Names& made, const GraphDef& graph, const Nodes& rest) {
  std::unordered_set<std::string> needed;
  for (const ValueDef& output : graph.outputs) needed.insert(output.name);
  for (const NodeDef* node : rest) needed.insert_range(names_read_by(*node));
  Names names = made;
  std::erase_if(names, [&](const std::string& name) { return !needed.contains(name); });
  return names;
}

// A node that was lowered into a block that is not yet in the graph.
struct Importer::Draft {
  Block block;
  std::unordered_map<std::string, Value> values;
  bool ranks_differ = false;

  // What comes out of a Branch step is data, and later nodes may have to know a shape's length and values.
  bool may_give_shapes() const {
    return std::ranges::any_of(values, [](const auto& named) {
      const auto* tensor = std::get_if<Tensor>(&named.second);
      return tensor != nullptr && is_integer(tensor->type) && tensor->rank() <= 1;
    });
  }
};

Importer::Draft Importer::draft_of(const NodeDef& node, const Scope& scope, bool has_duplicated_tail) {
  Scope inner{&scope, scope.opsets, scope.arguments, scope.is_standard_function, scope.prefix, scope.depth};
  inner.has_duplicated_tail = has_duplicated_tail;
  OpenBlock block(builder_);
  const int before = dropped_branch_count_;
  import_node(node, inner);
  return {block.close({}), std::move(inner.values), std::exchange(dropped_branch_count_, before) != before};
}

void Importer::adopt(Draft& draft, Scope& scope) {
  splice(draft.block, builder_);
  for (auto& [name, value] : draft.values) scope.values[name] = std::move(value);
  if (draft.ranks_differ) report_differing_ranks();
}

void Importer::import_if(const NodeDef& node, const GraphDef& graph, Pending& pending, Scope& scope) {
  Draft alone = draft_of(node, scope);
  Nodes followers;
  Names made = node.outputs;
  std::erase(made, "");
  while (alone.ranks_differ && !pending.empty() && followers.size() < kMostMovedNodes &&
         redrafted_node_count_ < kMostRedraftedNodes) {
    const NodeDef& next = *pending.front();
    pending.pop_front();
    // A later If always moves too, since its ranks may agree only together with these.
    const Names read = names_read_by(next);
    const bool follows = is_if(next) || std::ranges::find_first_of(read, made) != read.end();
    if (follows) {
      followers.push_back(&next);
      made.append_range(next.outputs);
      std::erase(made, "");
    } else {
      import_node(next, scope);
    }
    if (!pending.empty() && !(follows && std::has_single_bit(followers.size()))) continue;

    const Names outputs = still_needed(made, graph, pending);
    if (outputs.empty()) return;
    const std::optional<NodeDef> extended = with_followers(node, followers, outputs);
    if (!extended) break;
    const std::int64_t imported = node_count_;
    Draft longer = draft_of(*extended, scope, /*has_duplicated_tail=*/true);
    redrafted_node_count_ += node_count_ - imported;
    if (!longer.ranks_differ && (pending.empty() || !longer.may_give_shapes())) return adopt(longer, scope);
  }
  adopt(alone, scope);
  pending.insert(pending.begin(), followers.begin(), followers.end());
}

}  // namespace tilewright::frontend
