// A Squeeze without axes removes an open extent in the runs where that is 1, but every tensor has one rank. So the
// nodes that follow are lowered on trial, once with the extent removed and once with it kept, and ever more of them
// until one of these holds:
//
//   One way cannot be lowered           The other is compiled, and a run that needs the first ends with its error.
//   Both give the same when it is 1     The extent is kept, and that serves every run.
//   Their results agree in rank         Both are compiled, as the blocks of a Branch.
//
// If none does, the extent is kept and a run in which it is 1 ends with an error.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <ranges>
#include <utility>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/open_block.h"
#include "frontend/onnx/unit_extent.h"
#include "frontend/operators/sizes.h"

namespace tilewright::frontend {
namespace {

// Each follower is lowered twice in each trial, and under several open extents twice for each.
constexpr std::size_t kMostFollowers = 64;
constexpr std::int64_t kMostTriedNodes = 20'000;

Scope scope_within(const Scope& scope) {
  return {&scope,      scope.opsets, scope.arguments,       scope.is_standard_function, scope.prefix,
          scope.depth, {},           scope.squeezed_extents};
}

// The Squeeze and some of the nodes after it.
struct Region {
  GraphDef body;                       // The Squeeze, and the nodes that depend on it.
  std::vector<const NodeDef*> others;  // The nodes in between that do not.
};

// The body of a region, lowered one way.
struct Arm {
  Block block;
  std::optional<InputError> failure;
  bool is_whole = false;  // It gives only tensors, and no If or Squeeze in it has a case that was not compiled.
};

}  // namespace

// One open extent of one Squeeze.
class Importer::OpenSqueeze {
 public:
  OpenSqueeze(Importer& importer, const NodeDef& node, Tensor input, Expr extent, Scope& scope)
      : importer_(importer),
        builder_(importer.builder_),
        node_(node),
        view_(importer, scope, node, 0, std::move(input)),
        extent_(std::move(extent)),
        scope_(scope) {}

  // Either records a choice in the scope, or imports the Squeeze and some of `pending` and returns true.
  bool settle(const GraphDef& graph, Pending& pending) {
    std::vector<ModelNode>* recorded = std::exchange(importer_.recorded_nodes, nullptr);
    const auto [verdict, region, failure] = examine(graph, pending);
    importer_.recorded_nodes = recorded;
    if (verdict == Verdict::kBranch) {
      pending.erase(pending.begin(), pending.begin() + std::ssize(region.others) + std::ssize(region.body.nodes) - 1);
      for (const NodeDef* other : region.others) {
        importer_.record(*other, scope_, [&] { importer_.import_node(*other, scope_); });
      }
      NodeDef whole = node_;
      whole.outputs = std::ranges::to<Names>(std::views::transform(region.body.outputs, &ValueDef::name));
      importer_.record(whole, scope_, [&] { add_branch(region.body); });
      return true;
    }
    set_origin();
    if (verdict == Verdict::kOnlyRemoved) {
      view_.require(eq(extent_, 1), "what follows needs an open extent of its input to be 1: ", failure);
    } else if (verdict == Verdict::kOnlyKept) {
      view_.require(ne(extent_, 1),
                    "an open extent of its input is 1, and what follows cannot run without it: ", failure);
    } else if (verdict == Verdict::kUnsettled) {
      view_.keep_open_extent(extent_);
    }
    choose(region.body, verdict == Verdict::kOnlyRemoved, scope_);
    return false;
  }

 private:
  enum class Verdict : std::uint8_t { kUnsettled, kOnlyRemoved, kOnlyKept, kKeptServesBoth, kBranch };

  struct Finding {
    Verdict verdict = Verdict::kUnsettled;
    Region region;
    Message failure;
  };

  // Lowers speculatively, and adds no step to the graph.
  Finding examine(const GraphDef& graph, Pending rest) {
    const OpenBlock discarded(builder_);
    Scope scope = scope_within(scope_);
    Region region{.body = {.nodes = {node_}}};
    Finding best{.region = region};
    Names made = node_.outputs;
    while (region.body.nodes.size() <= kMostFollowers && importer_.tried_node_count_ < kMostTriedNodes) {
      if (!rest.empty() && !take_next(rest, made, region, scope) && !rest.empty()) continue;
      region.body.outputs.clear();
      for (const std::string& name : still_needed(made, graph, rest)) region.body.outputs.push_back({.name = name});

      const auto [removed, kept] = try_both(region.body, scope);
      if (removed.failure && kept.failure) break;
      if (removed.failure) return {Verdict::kOnlyKept, region, removed.failure->message()};
      if (kept.failure) return {Verdict::kOnlyRemoved, region, kept.failure->message()};
      if (can_join(removed, kept)) {
        UnitExtent unit(builder_.graph(), extent_);
        if (unit.can_stand_in(kept.block, removed.block)) return {Verdict::kKeptServesBoth, region};
        if (rest.empty() || !may_give_shapes(kept.block)) {
          best = {Verdict::kBranch, region};
          // Otherwise the later nodes would lose what is known of the extents.
          if (have_equal_shapes(removed.block, kept.block)) break;
        }
      }
      if (rest.empty()) break;
    }
    return best;
  }

  // Moves a node from `rest` into the region, and says whether that is worth another trial.
  bool take_next(Pending& rest, Names& made, Region& region, Scope& scope) {
    const NodeDef& next = *rest.front();
    rest.pop_front();
    const Names read = names_read_by(next);
    // These two may need the nodes after them, as this Squeeze does.
    if (!is_if(next) && !is_squeeze_without_axes(next) && std::ranges::find_first_of(read, made) == read.end()) {
      region.others.push_back(&next);
      ++importer_.tried_node_count_;
      importer_.import_node(next, scope);
      return false;
    }
    region.body.nodes.push_back(next);
    made.append_range(next.outputs);
    std::erase(made, "");
    return next.op_type == "Reshape" || std::has_single_bit(region.body.nodes.size() - 1);
  }

  std::array<Arm, 2> try_both(const GraphDef& body, const Scope& scope) {
    const int dropped = importer_.dropped_branch_count_;
    const int kept = importer_.kept_extent_count_;
    const std::optional<Problem> failed = importer_.failed_branch_;
    std::array arms{arm_of(body, true, scope), arm_of(body, false, scope)};
    importer_.dropped_branch_count_ = dropped;
    importer_.kept_extent_count_ = kept;
    importer_.failed_branch_ = failed;
    importer_.tried_node_count_ += 2 * std::ssize(body.nodes);
    return arms;
  }

  Arm arm_of(const GraphDef& body, bool is_removed, const Scope& outer) {
    Scope scope = scope_within(outer);
    choose(body, is_removed, scope);
    const int before = importer_.dropped_branch_count_ + importer_.kept_extent_count_;
    OpenBlock block(builder_);
    try {
      Tensors results;
      for (const Value& value : importer_.import_graph(body, std::move(scope))) {
        if (const auto* tensor = std::get_if<Tensor>(&value)) results.push_back(*tensor);
      }
      return {.block = block.close(results),
              .is_whole = results.size() == body.outputs.size() &&
                          importer_.dropped_branch_count_ + importer_.kept_extent_count_ == before};
    } catch (const InputError& error) {
      return {.failure = error};
    }
  }

  // The choice holds for every Squeeze of the region that meets this extent.
  void choose(const GraphDef& body, bool is_removed, Scope& scope) const {
    for (const NodeDef& node : body.nodes) {
      if (is_squeeze_without_axes(node)) scope.squeezed_extents[node.outputs[0]][extent_] = is_removed;
    }
  }

  const TensorType& type_of(TensorId id) const { return builder_.graph()[id].type; }

  bool can_join(const Arm& a, const Arm& b) const {
    return a.is_whole && b.is_whole &&
           std::ranges::equal(a.block.results, b.block.results, [&](TensorId x, TensorId y) {
             return type_of(x).element == type_of(y).element && type_of(x).shape.size() == type_of(y).shape.size();
           });
  }

  bool have_equal_shapes(const Block& a, const Block& b) const {
    const UnitExtent unit(builder_.graph(), extent_);
    return std::ranges::equal(a.results, b.results, [&](TensorId x, TensorId y) {
      return std::ranges::equal(type_of(x).shape, type_of(y).shape,
                                [&](const Expr& m, const Expr& n) { return unit.are_equal(m, n); });
    });
  }

  // What comes out of a Branch is data, and later nodes may have to know a shape's length and values.
  bool may_give_shapes(const Block& block) const {
    return std::ranges::any_of(block.results, [&](TensorId id) {
      const auto& [element, shape] = type_of(id);
      return is_integer(element) && shape.size() <= 1 && product(shape).as_integer();
    });
  }

  void add_branch(const GraphDef& body) {
    Arm removed = arm_of(body, true, scope_);
    Arm kept = arm_of(body, false, scope_);
    if (kept.failure) throw InputError(*kept.failure);
    set_origin();
    // The result can differ from the trial's if nested Squeezes have since used up kMostTriedNodes.
    if (removed.failure || !can_join(removed, kept)) {
      view_.keep_open_extent(extent_);
      Scope scope = scope_within(scope_);
      choose(body, false, scope);
      bind_outputs(body, importer_.import_graph(body, std::move(scope)));
      return;
    }
    const UnitExtent unit(builder_.graph(), extent_);
    std::vector<TensorType> types;
    for (const auto& [a, b] : std::views::zip(removed.block.results, kept.block.results)) {
      types.push_back(type_of(b));
      for (const auto& [extent, other] : std::views::zip(types.back().shape, type_of(a).shape)) {
        if (!unit.are_equal(extent, other)) extent = builder_.fresh_size();
      }
    }
    Step step{.action = Branch{}, .inputs = {builder_.from_elements(DType::kBool, {}, {eq(extent_, 1)}).id}};
    step.blocks.push_back(std::move(removed.block));
    step.blocks.push_back(std::move(kept.block));
    bind_outputs(body, builder_.add_step(std::move(step), types));
  }

  void bind_outputs(const GraphDef& body, const Values& values) {
    for (const auto& [output, value] : std::views::zip(body.outputs, values))
      importer_.bind(output.name, value, scope_);
  }

  void set_origin() {
    if (!scope_.is_standard_function) importer_.set_origin({scope_.prefix + node_.name, node_.op_type});
  }

  Importer& importer_;
  GraphBuilder& builder_;
  const NodeDef& node_;
  const Node view_;
  const Expr extent_;
  Scope& scope_;
};

void Importer::import_squeeze(const NodeDef& node, const GraphDef& graph, Pending& pending, Scope& scope) {
  const auto* input = std::get_if<Tensor>(look_up(node.inputs[0], scope));
  for (const Expr& extent : input != nullptr ? input->shape : Shape{}) {
    if (extent.is(1) || never_one(extent) || scope.squeezed_extents[node.outputs[0]].contains(extent)) continue;
    if (OpenSqueeze(*this, node, *input, extent, scope).settle(graph, pending)) return;
  }
  record(node, scope, [&] { import_node(node, scope); });
}

}  // namespace tilewright::frontend
