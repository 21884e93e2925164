// Tail duplication for a case split. The node that asked is lowered once for each case, as the arms of a Branch, and so
// are ever more of the nodes that depend on it (its followers), until the arms' results agree:
//
//   y = Squeeze(x)            z = If(n == 1) { Reshape(Softmax(x[0]), s) } else { Reshape(Softmax(x), s) }
//   z = Reshape(Softmax(y), s)
//
// A case in which the nodes cannot be lowered is a dead end, and a run that takes it ends with that error. If the
// results never agree, they are values of any rank, and their readers split again.
#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/open_block.h"
#include "frontend/onnx/unit_extent.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/control/branches.h"

namespace tilewright::frontend {
namespace {

// Once the ranks agree, so many followers are tried in the hope that the extents will too.
constexpr std::size_t kMostFollowersForExtents = 64;
// Of all arms together. Splits among the followers multiply them.
constexpr std::int64_t kMostDuplicatedNodes = 4096;

// How much later nodes would know of the arms' results.
enum class Agreement : std::uint8_t { kNone, kTypes, kRanks, kShapes, kFirstArmServesAll };

struct DeadEnd {
  std::size_t which = 0;
  InputError error;
  bool is_own = false;  // The node that asked failed, and no follower.
};

// The node and some followers, lowered for each case into blocks that are not yet in the graph.
struct Trial {
  std::size_t follower_count = 0;
  Names outputs;
  std::vector<std::size_t> cases;  // Of the arms.
  std::vector<Arm> arms;
  std::vector<DeadEnd> dead_ends;
  Outlines outlines;
  Agreement agreement = Agreement::kNone;
  std::int64_t node_count = 0;
};

bool reads_any(const NodeDef& node, const std::unordered_set<std::string>& names) {
  return std::ranges::any_of(names_read_by(node),
                             [&](const std::string& name) { return !name.empty() && names.contains(name); });
}

// What comes out of a Branch is data, and later nodes do better if they know a shape's values.
bool may_be_shape(const Value& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && is_integer(tensor->type) && tensor->rank() <= 1 && product(tensor->shape).as_integer();
}

// Whether an arm knows an extent that would be open after the Branch.
bool loses_extents(const std::vector<Arm>& arms, std::size_t output, const Outline& outline) {
  for (std::size_t axis = 0; outline.kind == Outline::Kind::kTensor && axis < outline.shape.value().size(); ++axis) {
    const auto is_known = [&](const Arm& arm) {
      const auto* tensor = std::get_if<Tensor>(&arm.results[output]);
      return tensor != nullptr && !depends_on_data(tensor->shape[axis]);
    };
    if (!outline.shape.value()[axis] && std::ranges::all_of(arms, is_known)) return true;
  }
  return false;
}

}  // namespace

class Importer::Splitter {
 public:
  Splitter(Importer& importer, const NodeDef& node, CaseSplit split, Remainder& rest, Scope& scope)
      : importer_(importer),
        view_(importer, scope, node, 0, {}),
        split_(std::move(split)),
        region_{&node},
        rest_(rest),
        scope_(scope) {}

  void import() {
    Trial best = tried({.cases = {std::from_range, std::views::iota(0UZ, split_.cases.size())}});
    if (best.arms.empty()) throw InputError(best.dead_ends.front().error);
    while (may_improve(best) && take_followers()) {
      Trial longer = tried(best);
      if (longer.arms.empty()) break;  // A follower is at fault, and will say so itself.
      const bool is_too_large = longer.arms.size() > 1 && longer.node_count > kMostDuplicatedNodes;
      if (is_too_large && longer.agreement != Agreement::kFirstArmServesAll) break;
      if (longer.arms.size() == 1 || longer.agreement >= best.agreement) best = std::move(longer);
    }
    adopt(best);
  }

 private:
  bool may_improve(const Trial& best) const {
    if (best.arms.size() == 1 || best.agreement >= Agreement::kShapes || !importer_.may_speculate()) return false;
    return best.agreement < Agreement::kRanks || region_.size() <= kMostFollowersForExtents;
  }

  std::unordered_set<std::string> names_made() const {
    std::unordered_set<std::string> made;
    for (const NodeDef* node : region_) made.insert_range(node->outputs);
    return made;
  }

  // Takes enough followers for another trial, if there are any. The nodes in between are imported once, for all cases.
  bool take_followers() {
    std::unordered_set<std::string> made = names_made();
    const std::size_t before = region_.size();
    const auto follows = [&](const NodeDef* node) { return reads_any(*node, made); };
    while (std::ranges::any_of(rest_.nodes, follows)) {
      const NodeDef* next = nullptr;
      do {
        next = rest_.take();
        // One that splits too moves along, since its ranks may agree only together with these.
      } while (!follows(next) && !importer_.try_to_import(*next, scope_));
      region_.push_back(next);
      made.insert_range(next->outputs);
      if (next->op_type == "Reshape" || std::has_single_bit(region_.size() - 1)) break;
    }
    return region_.size() > before;
  }

  // For the cases that `shorter` has not ruled out.
  Trial tried(const Trial& shorter) {
    Trial trial{.follower_count = region_.size() - 1, .dead_ends = shorter.dead_ends};
    std::unordered_set<std::string> read;
    for (const NodeDef* node : rest_.nodes) read.insert_range(names_read_by(*node));
    for (const NodeDef* node : region_) {
      for (const std::string& name : node->outputs) {
        if (!name.empty() && (read.contains(name) || std::ranges::contains(rest_.outputs, name)))
          trial.outputs.push_back(name);
      }
    }
    const Unrecorded unrecorded(importer_);
    const std::int64_t nodes_before = importer_.node_count_;
    for (const std::size_t which : shorter.cases) {
      try {
        trial.arms.push_back(arm_for(split_.cases[which], trial.outputs));
        trial.cases.push_back(which);
      } catch (const InputError& error) {
        trial.dead_ends.push_back({which, error, region_.size() == 1});
      }
    }
    trial.node_count = importer_.node_count_ - nodes_before;
    if (trial.arms.size() > 1) judge(trial, read);
    return trial;
  }

  Arm arm_for(const Case& assumed, const Names& outputs) {
    Scope scope{&scope_, scope_.opsets, scope_.arguments, scope_.is_standard_function, scope_.prefix, scope_.depth};
    scope.assumptions.insert(assumed.condition);
    const Speculation speculation(importer_);
    OpenBlock block(importer_.builder_);
    importer_.import_all({{std::from_range, region_}, outputs}, scope);
    Arm arm;
    for (const std::string& name : outputs) arm.results.push_back(scope.values.at(name));
    arm.block = block.close({});
    return arm;
  }

  void judge(Trial& trial, const std::unordered_set<std::string>& read_later) const {
    std::optional<Outlines> outlines = joined_outlines(view_, trial.arms);
    if (!outlines) return;
    trial.outlines = *std::move(outlines);
    trial.agreement = Agreement::kTypes;
    if (std::ranges::any_of(trial.outlines, &Outline::has_any_rank)) return;
    if (split_.unit_extent && first_arm_serves_unit_extent(trial)) {
      trial.agreement = Agreement::kFirstArmServesAll;
      return;
    }
    bool loses_some = false;
    for (std::size_t k = 0; k < trial.outputs.size(); ++k) {
      if (read_later.contains(trial.outputs[k]) && may_be_shape(trial.arms.front().results[k])) return;
      loses_some |= loses_extents(trial.arms, k, trial.outlines[k]);
    }
    trial.agreement = loses_some ? Agreement::kRanks : Agreement::kShapes;
  }

  // Also gives the outlines those extents of the first arm that the second has too, given that the extent is 1 there.
  bool first_arm_serves_unit_extent(Trial& trial) const {
    UnitExtent unit(importer_.builder_.graph(), split_.unit_extent.value());
    Block general = trial.arms[0].block;
    Block special = trial.arms[1].block;
    for (std::size_t k = 0; k < trial.outputs.size(); ++k) {
      const auto* a = std::get_if<Tensor>(&trial.arms[0].results[k]);
      const auto* b = std::get_if<Tensor>(&trial.arms[1].results[k]);
      if (a == nullptr || b == nullptr) return false;
      general.results.push_back(a->id);
      special.results.push_back(b->id);
      for (int axis = 0; axis < a->rank(); ++axis) {
        if (unit.are_equal(a->extent(axis), b->extent(axis))) trial.outlines[k].shape.value()[axis] = a->extent(axis);
      }
    }
    return unit.can_stand_in(general, special);
  }

  void adopt(Trial& trial) {
    const bool has_one_way = trial.arms.size() == 1 || trial.agreement == Agreement::kNone;
    // Followers that need no Branch are imported in the usual way.
    const std::size_t kept = has_one_way ? 0 : 1 + trial.follower_count;
    const NodeDef& node = *region_.front();
    rest_.nodes.insert(rest_.nodes.begin(), region_.begin() + static_cast<std::ptrdiff_t>(kept), region_.end());
    region_.resize(kept);

    importer_.set_origin(node, scope_);
    if (trial.agreement == Agreement::kNone) leave_out_all_but_first(trial);
    rule_out_dead_ends(trial);
    const Expr& first = split_.cases[trial.cases.front()].condition;
    if (has_one_way) {
      scope_.assumptions.insert(first);
    } else if (trial.agreement == Agreement::kFirstArmServesAll) {
      scope_.assumptions.insert(first);
      importer_.import_all({{std::from_range, region_}, trial.outputs}, scope_);
      scope_.assumptions.erase(first);
    } else if (!trial.outputs.empty()) {
      NodeDef whole = node;
      whole.outputs = trial.outputs;
      importer_.record(whole, scope_, [&] { add_branch(trial); });
    }
  }

  static void leave_out_all_but_first(Trial& trial) {
    for (const std::size_t which : trial.cases | std::views::drop(1)) {
      const InputError error({.cause = "its results differ too much between the cases for one library to give them",
                              .fix = say("fix the sizes with ", Term::kInputShapes, " or ", Term::kDims)});
      trial.dead_ends.push_back({which, error, true});
    }
    trial.cases.resize(1);
  }

  // In the order of the cases. A build shows the last, which for a length is the limit on it.
  void rule_out_dead_ends(Trial& trial) {
    std::ranges::sort(trial.dead_ends, {}, &DeadEnd::which);
    for (const auto& [which, error, is_own] : trial.dead_ends) {
      view_.rule_out(split_.cases[which], error.problem());
      if (is_own) importer_.report_dead_end(error);
    }
  }

  void add_branch(Trial& trial) {
    Tensors conditions;
    for (const std::size_t which : trial.cases)
      conditions.push_back(scalar_tensor(view_, DType::kBool, split_.cases[which].condition));
    const Values results = branched(view_, conditions, trial.arms, trial.outlines);
    for (const auto& [name, value] : std::views::zip(trial.outputs, results)) importer_.bind(name, value, scope_);
  }

  Importer& importer_;
  const Node view_;
  const CaseSplit split_;
  std::vector<const NodeDef*> region_;  // The node that asked, and then its followers so far.
  Remainder& rest_;
  Scope& scope_;
};

void Importer::import_cases(const NodeDef& node, CaseSplit split, Remainder& rest, Scope& scope) {
  Splitter(*this, node, std::move(split), rest, scope).import();
}

}  // namespace tilewright::frontend
