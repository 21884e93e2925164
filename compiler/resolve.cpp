#include "compiler/resolve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "compiler/any_space.h"
#include "schedules/space/space.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

bool are_alike(const Target& a, const Target& b) {
  return a.triple == b.triple && a.vector_bytes == b.vector_bytes && a.vector_registers == b.vector_registers;
}

// A selection for this graph on a like target, though perhaps at other sizes.
std::optional<Selection> nearest_selection(const Log& log, const GraphKey& key, const Target& target) {
  std::vector<Selection> selections = log.selections();
  std::erase_if(selections, [&](const Selection& selection) {
    return selection.graph.structure != key.structure || !are_alike(selection.target, target);
  });
  if (selections.empty()) return std::nullopt;
  return std::ranges::min(selections, {}, [&](const Selection& selection) {
    return std::tuple(selection.graph.sizes != key.sizes, distance(selection.target, target));
  });
}

// The one under which the log covers most workloads exactly. Failing that, a like selection's, and failing that, one
// under which most of the model can borrow: a few near records are no reason to change the layouts of all.
LayoutPolicy best_covered_policy(const Model& model, const Log& log, const Target& target,
                                 const std::optional<Selection>& like) {
  const auto merit = [&](LayoutPolicy policy) {
    const std::vector<WorkloadUse> uses = list_workloads(model, policy, target);
    const auto exact = std::ranges::count_if(
        uses, [&](const WorkloadUse& use) { return log.best(key_of(use.workload), target).has_value(); });
    const auto near = std::ranges::count_if(
        uses, [&](const WorkloadUse& use) { return !like && !log.nearest(use.workload, target).empty(); });
    return std::tuple(exact, like && policy == like->layout_policy, 2 * near > std::ssize(uses) ? near : 0);
  };
  std::array<decltype(merit({})), kLayoutPolicies.size()> merits;
  std::ranges::transform(kLayoutPolicies, merits.begin(), merit);
  return kLayoutPolicies[std::ranges::max_element(merits) - merits.begin()];
}

// The selection's choice for the same task and layouts, at the nearest sizes.
const Choice* nearest_choice(const Selection& selection, const WorkloadKey& key) {
  const auto remoteness = [&](const Choice& choice) {
    double sum = 0;
    for (std::size_t k = 0; k < key.sizes.size(); ++k) {
      sum += std::abs(std::log1p(choice.workload.sizes[k]) - std::log1p(key.sizes[k]));
    }
    return sum;
  };
  const Choice* nearest = nullptr;
  for (const Choice& choice : selection.choices) {
    const auto& [task, layouts, sizes] = choice.workload;
    if (task != key.task || layouts != key.layouts || sizes.size() != key.sizes.size()) continue;
    if (nearest == nullptr || remoteness(choice) < remoteness(*nearest)) nearest = &choice;
  }
  return nearest;
}

std::string origin_text(const WorkloadKey& from, const Target& from_target, const WorkloadKey& key,
                        const Target& target) {
  return concat(from.sizes == key.sizes || from.task != key.task ? "" : concat(" at the sizes ", join(from.sizes, ",")),
                from_target == target ? "" : " on " + describe(from_target));
}

class Resolver {
 public:
  Resolver(const Log& log, const Target& target, const std::optional<Selection>& selection, bool selection_is_exact)
      : log_(log), target_(target), selection_(selection), selection_is_exact_(selection_is_exact) {}

  ResolvedWorkload operator()(const WorkloadUse& use) const {
    const Space space(use.workload, target_);
    const WorkloadKey key = key_of(use.workload);
    const std::optional<Record> best = log_.best(key, target_);
    const Choice* choice = selection_ ? nearest_choice(*selection_, key) : nullptr;
    std::optional<std::string> objection;
    const auto is_legal = [&](const Schedule& schedule) {
      const std::optional<std::string> found = space.objection(schedule);
      if (!objection) objection = found;
      return !found;
    };

    if (selection_is_exact_ && choice != nullptr && is_legal(choice->schedule)) {
      if (best) return {use, Coverage::kTuned, choice->schedule, "chosen in the race of " + day_of(selection_->stamp)};
      const bool is_default = choice->schedule == space.default_schedule();
      return {use, is_default ? Coverage::kDefault : Coverage::kBorrowed, choice->schedule,
              "it was in the race of " + day_of(selection_->stamp) + ", but has had no trial of its own"};
    }
    if (best && is_legal(best->schedule)) {
      return {use, Coverage::kTuned, best->schedule, "its best record, of " + day_of(best->stamp)};
    }
    if (const std::optional<std::string> flaw = best ? space.inexactness(best->schedule) : std::nullopt) {
      return {use, Coverage::kTuned, best_exact_schedule(space, key), "not its best record, since " + *flaw};
    }
    if (choice != nullptr && log_.best(choice->workload, selection_->target) && is_legal(choice->schedule)) {
      return {use, Coverage::kBorrowed, choice->schedule,
              "borrowed from this model" + origin_text(choice->workload, selection_->target, key, target_)};
    }
    for (const Record& record : log_.nearest(use.workload, target_)) {
      if (!is_legal(record.schedule)) continue;
      return {use, Coverage::kBorrowed, record.schedule,
              "borrowed from " + record.label + origin_text(record.workload, record.target, key, target_)};
    }
    return {use, Coverage::kDefault, space.default_schedule(),
            objection ? "the nearest record's schedule is not legal here: " + *objection : why_unmatched(use.workload)};
  }

 private:
  // A log knows no weights and no readers, so its best record may be from a layer that could afford more.
  Schedule best_exact_schedule(const Space& space, const WorkloadKey& key) const {
    std::vector<Record> records = log_.records(key, target_);
    std::erase_if(records, [&](const Record& record) { return record.failure || space.objection(record.schedule); });
    if (records.empty()) return space.default_schedule();
    return std::ranges::min(
               records, {},
               [](const Record& record) { return std::pair(-record.stamp.generator, record.relative_time); })
        .schedule;
  }

  // Only from what an export has too, so failed trials count as none.
  std::string why_unmatched(const Workload& workload) const {
    if (logged_targets_.empty()) return "the log has no correct trial of any task";
    if (std::ranges::none_of(logged_targets_, [&](const Target& logged) { return are_alike(logged, target_); })) {
      return "the log has only unlike targets, such as " + describe(logged_targets_.front());
    }
    return concat("the log has no correct trial of it or of a close shape, with the layouts ", workload.layouts_text(),
                  " on a target like this one");
  }

  static std::string day_of(const Stamp& stamp) { return stamp.date.substr(0, stamp.date.find('T')); }

  const Log& log_;
  const Target& target_;
  const std::optional<Selection>& selection_;
  bool selection_is_exact_;
  std::vector<Target> logged_targets_ = log_.targets();
};

// Only a layer's best record has passed the functional engine and is sure to beat the baseline, so none is borrowed.
Resolution resolve_layers(const Model& model, const Log& log, const Target& target) {
  Resolution resolution;
  for (const WorkloadUse& use : list_workloads(model, resolution.recipe.layout_policy, target)) {
    const AnySpace space(use.workload, target);
    const std::optional<Record> best = log.best(key_of(use.workload), target);
    resolution.workloads.push_back(
        best && !space.objection(best->schedule)
            ? ResolvedWorkload{use, Coverage::kTuned, best->schedule, "its best record"}
            : ResolvedWorkload{use, Coverage::kDefault, space.default_schedule(),
                               "the log has no correct record of this layer on this hardware"});
    resolution.recipe.schedules[use.workload.id()] = resolution.workloads.back().schedule;
  }
  return resolution;
}

}  // namespace

std::int64_t Resolution::count(Coverage coverage) const {
  return std::ranges::count(workloads, coverage, &ResolvedWorkload::coverage);
}

Resolution resolve(const Model& model, const Log& log, const Target& target) {
  if (target.is_accelerator()) return resolve_layers(model, log, target);
  Resolution resolution;
  const GraphKey key = key_of(model.graph, model.typical);
  resolution.selection = log.selection(key, target);
  const bool is_exact = resolution.selection.has_value();
  if (!is_exact) resolution.selection = nearest_selection(log, key, target);

  LayoutPolicy& policy = resolution.recipe.layout_policy;
  if (is_exact) {
    policy = resolution.selection->layout_policy;
  } else if (!log.targets().empty()) {
    policy = best_covered_policy(model, log, target, resolution.selection);
  }
  if (resolution.selection && resolution.selection->layout_policy != policy) resolution.selection.reset();

  const Resolver resolver(log, target, resolution.selection, is_exact);
  for (const WorkloadUse& use : list_workloads(model, policy, target)) {
    resolution.recipe.schedules[use.workload.id()] = resolution.workloads.emplace_back(resolver(use)).schedule;
  }
  return resolution;
}

void require_like_target(const Log& log, const Target& host) {
  const std::vector<Target> targets = log.targets();
  if (targets.empty() || std::ranges::any_of(targets, [&](const Target& logged) { return are_alike(logged, host); }))
    return;
  std::string list;
  for (const Target& logged : targets) list += "\n  " + describe(logged);
  throw InputError(
      {.cause = concat("the log has nothing for a machine like this one (", describe(host), "), only for:", list),
       .fix = "give --target the file that `tune target -o FILE` writes on the machine that was tuned, or "
              "build untuned for this one with --target host"});
}

}  // namespace tilewright
