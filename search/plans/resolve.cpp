#include "search/plans/resolve.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/text.h"
#include "target/cost_version.h"

namespace tilewright {
namespace {

// The log, as one target finds it. What it has for an earlier edition of that target is the target's own too.
class TargetLog {
 public:
  TargetLog(const Log& whole, const Target& own) : log(whole), target(own), editions_(own->earlier_editions()) {
    editions_.insert(editions_.begin(), own);
  }

  std::optional<Record> best(const WorkloadKey& key) const {
    return first_of([&](const Target& edition) { return log.best(key, edition); });
  }

  std::optional<Selection> selection(const GraphKey& key) const {
    return first_of([&](const Target& edition) { return log.selection(key, edition); });
  }

  const Log& log;
  const Target& target;

 private:
  template <typename Find>
  auto first_of(const Find& find) const -> decltype(find(target)) {
    for (const Target& edition : editions_) {
      if (auto found = find(edition)) return found;
    }
    return std::nullopt;
  }

  std::vector<Target> editions_;
};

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

// The graph under which the log covers most workloads exactly. Failing that, a like selection's, and failing that, one
// under which most of the model can borrow: a few near records are no reason to change the layouts of all.
Plan best_covered_graph(const Tunable& model, const TargetLog& own, const std::optional<Selection>& like) {
  std::vector<Plan> plans;
  for (const LayoutPolicy policy : kLayoutPolicies) plans.push_back({policy});
  if (like && !like->rewrites.empty()) plans.push_back({like->layout_policy, like->rewrites});
  const auto merit = [&](const Plan& plan) {
    const std::vector<WorkloadUse> uses = model.workloads(plan);
    const auto exact =
        std::ranges::count_if(uses, [&](const WorkloadUse& use) { return own.best(key_of(use.workload)).has_value(); });
    const auto near = std::ranges::count_if(uses, [&](const WorkloadUse& use) {
      return !like && model.lends_schedules() && !own.log.nearest(use.workload, own.target).empty();
    });
    const bool is_selected = like && plan.layout_policy == like->layout_policy && plan.rewrites == like->rewrites;
    return std::tuple(exact, is_selected, 2 * near > std::ssize(uses) ? near : 0);
  };
  const auto merits = plans | std::views::transform(merit) | std::ranges::to<std::vector>();
  return plans[std::ranges::max_element(merits) - merits.begin()];
}

// The selection's choice for the same task and layouts, at the nearest sizes.
const Choice* nearest_choice(const Selection& selection, const WorkloadKey& key, const std::string& own_site) {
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
    if (task != key.task || layouts != key.layouts || sizes.size() != key.sizes.size() || choice.own_site != own_site)
      continue;
    if (nearest == nullptr || remoteness(choice) < remoteness(*nearest)) nearest = &choice;
  }
  return nearest;
}

std::string origin_text(const WorkloadKey& from, const Target& from_target, const WorkloadKey& key,
                        const Target& target) {
  return concat(from.sizes == key.sizes || from.task != key.task ? "" : concat(" at the sizes ", join(from.sizes, ",")),
                from_target == target ? "" : " on " + from_target->describe());
}

class Resolver {
 public:
  Resolver(const Tunable& model, const TargetLog& own, const std::optional<Selection>& selection,
           bool selection_is_exact)
      : model_(model), own_(own), selection_(selection), selection_is_exact_(selection_is_exact) {}

  ResolvedWorkload operator()(const WorkloadUse& use) const {
    const std::shared_ptr<const SearchSpace> space = model_.space(use.workload);
    const WorkloadKey key = key_of(use.workload);
    const std::optional<Record> best = own_.best(key);
    const Choice* choice = selection_ ? nearest_choice(*selection_, key, use.workload.own_site) : nullptr;
    std::optional<std::string> objection;
    const auto is_legal = [&](const Schedule& schedule) {
      const std::optional<std::string> found = space->objection(schedule);
      if (!objection) objection = found;
      return !found;
    };

    if (selection_is_exact_ && choice != nullptr && is_legal(choice->schedule)) {
      if (best) return {use, Coverage::kTuned, choice->schedule, "chosen in the race of " + day_of(selection_->stamp)};
      const bool is_default = choice->schedule == space->default_schedule();
      return {use, is_default ? Coverage::kDefault : Coverage::kBorrowed, choice->schedule,
              "it was in the race of " + day_of(selection_->stamp) + ", but has had no trial of its own"};
    }
    if (best && is_legal(best->schedule)) {
      if (has_fallen_behind(*best, use.workload, *space))
        return {use, Coverage::kTuned, space->default_schedule(),
                "not its best record, which is now slower than the default"};
      return {use, Coverage::kTuned, best->schedule, "its best record, of " + day_of(best->stamp)};
    }
    if (const std::optional<std::string> flaw = best ? space->inexactness(best->schedule) : std::nullopt) {
      return {use, Coverage::kTuned, best_legal_schedule(*space, *best), "not its best record, since " + *flaw};
    }
    if (!model_.lends_schedules())
      return {use, Coverage::kDefault, space->default_schedule(),
              "the log has no correct record of it on this hardware"};
    if (choice != nullptr && log_.best(choice->workload, selection_->target) && is_legal(choice->schedule)) {
      return {use, Coverage::kBorrowed, choice->schedule,
              "borrowed from this model" + origin_text(choice->workload, selection_->target, key, target_)};
    }
    for (const Record& record : log_.nearest(use.workload, target_)) {
      if (!is_legal(record.schedule)) continue;
      return {use, Coverage::kBorrowed, record.schedule,
              "borrowed from " + record.label + origin_text(record.workload, record.target, key, target_)};
    }
    return {use, Coverage::kDefault, space->default_schedule(),
            objection ? "the nearest record's schedule is not legal here: " + *objection : why_unmatched(use.workload)};
  }

 private:
  // A record's cost may be from an earlier timing model. Where costs are exact, it is cheap to count again.
  bool has_fallen_behind(const Record& record, const Workload& workload, const SearchSpace& space) const {
    return target_->has_exact_costs() && record.stamp.generator != cost_version(target_) &&
           model_.exact_cost(workload, record.schedule) > model_.exact_cost(workload, space.default_schedule());
  }

  // A log knows no weights and no readers, so its best record may be from a layer that could afford more.
  Schedule best_legal_schedule(const SearchSpace& space, const Record& best) const {
    std::vector<Record> records = log_.records(best.workload, best.target);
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
      return "the log has only unlike targets, such as " + logged_targets_.front()->describe();
    }
    return concat("the log has no correct trial of it or of a close shape, with the layouts ", workload.layouts_text(),
                  " on a target like this one");
  }

  static std::string day_of(const Stamp& stamp) { return stamp.date.substr(0, stamp.date.find('T')); }

  const Tunable& model_;
  const TargetLog& own_;
  const Log& log_ = own_.log;
  const Target& target_ = own_.target;
  const std::optional<Selection>& selection_;
  bool selection_is_exact_;
  std::vector<Target> logged_targets_ = log_.targets();
};

}  // namespace

std::int64_t Resolution::count(Coverage coverage) const {
  return std::ranges::count(workloads, coverage, &ResolvedWorkload::coverage);
}

Tasks Resolution::tasks() const {
  Tasks tasks;
  for (const auto& [use, coverage, schedule, reason] : workloads) {
    tasks.push_back({use.label, use.workload.id(), use.origins.empty() ? "" : use.origins.front().node, use.count,
                     use.workload.operations(), coverage, to_text(schedule), reason,
                     std::string(use.workload.task->arithmetic->name)});
  }
  return tasks;
}

Resolution resolve(const Tunable& model, const Log& log) {
  const TargetLog own(log, model.target());
  const GraphKey key = model.graph_key();
  Resolution resolution{.selection = own.selection(key)};
  std::optional<Selection>& selection = resolution.selection;
  Plan& plan = resolution.plan;
  const bool is_exact = selection.has_value();
  if (is_exact) {
    plan = {selection->layout_policy, selection->rewrites};
  } else if (!log.targets().empty()) {
    selection = nearest_selection(log, key, model.target());
    plan = best_covered_graph(model, own, selection);
    if (selection && (selection->layout_policy != plan.layout_policy || selection->rewrites != plan.rewrites))
      selection.reset();
  }
  const Resolver resolver(model, own, selection, is_exact);
  for (const WorkloadUse& use : model.workloads(plan))
    plan.schedules[use.workload.id()] = resolution.workloads.emplace_back(resolver(use)).schedule;
  if (const Tunable* host = model.host()) {
    Resolution rest = resolve(*host, log);
    resolution.host_tasks = rest.tasks();
    plan.schedules.merge(rest.plan.schedules);
  }
  return resolution;
}

}  // namespace tilewright
