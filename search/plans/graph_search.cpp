#include "search/plans/graph_search.h"

#include <algorithm>

#include "search/plans/alternatives.h"

namespace tilewright {
namespace {

class GraphSearch {
 public:
  GraphSearch(const Tunable& model, PlanRacer& racer, const GraphSearchOptions& options)
      : model_(model), racer_(racer), options_(options) {}

  ChosenGraph run() && {
    const bool tries_rewrites = options_.tries_rewrites && model_.planned_graph({}).has_value();
    std::vector<Plan> plans{racer_.untuned()};
    if (options_.settled) plans.push_back(racer_.completed(*options_.settled));
    const std::size_t first_policy = plans.size();
    if (options_.races_policies && (!options_.settled || tries_rewrites)) {
      for (const LayoutPolicy policy : kLayoutPolicies) plans.push_back(racer_.completed({policy}));
    }
    const std::vector<RaceTimes> times = racer_.settle(plans);
    // All the trials go to these layouts, so a lucky win would be dear.
    const std::size_t fastest = winner_of(times);
    const bool is_sure = judge(times[fastest].over(times.front()), kLeastGainPercent) == SpeedVerdict::kFaster;
    const std::size_t chosen = options_.settled ? 1 : is_sure ? fastest : 0;
    plan_ = plans[chosen];
    racer_.keep_builds_of({plan_});
    if (!tries_rewrites) return {plan_, times[chosen], times.front()};

    const TimedGraph own = timed(plan_, times[chosen]);
    for (std::size_t other = first_policy; other < plans.size(); ++other)
      try_out(promising_layouts(own, timed(plans[other], times[other]), plans[other].layout_policy));
    for (const Rewrites& changes : reversals_of(model_.planned_graph(plan_).value().decisions)) try_out(changes);
    if (kept_.empty()) return {plan_, times[chosen], times.front()};

    // Changes were priced one kind at a time, and together they might lose.
    const std::vector<Plan> last{racer_.untuned(), plan_, changed_by(kept_)};
    const std::vector<RaceTimes> last_times = racer_.settle(last);
    const std::size_t best = last_times[2].over(last_times[1]).median < 1 ? 2 : 1;
    racer_.keep_builds_of({last[best]});
    return {last[best], last_times[best], last_times.front()};
  }

 private:
  TimedGraph timed(const Plan& plan, const RaceTimes& times) const {
    return {model_.planned_graph(plan).value().steps, workload_nanoseconds(times)};
  }

  Plan changed_by(const Rewrites& changes) const {
    Plan plan = plan_;
    plan.rewrites = with_changes(plan.rewrites, changes);
    return racer_.completed(std::move(plan));
  }

  void try_out(const Rewrites& changes) {
    if (changes.empty() || !options_.has_time()) return;
    if (steps_.empty()) steps_ = model_.planned_graph(plan_).value().steps;
    const Plan other = changed_by(changes);
    if (other.schedules == plan_.schedules) return;
    const std::vector<RaceTimes> times = racer_.time_kernels({plan_, other});
    kept_.merge(paying_changes({steps_, workload_nanoseconds(times[0])}, timed(other, times[1]), changes));
    racer_.keep_builds_of({plan_});
  }

  const Tunable& model_;
  PlanRacer& racer_;
  const GraphSearchOptions& options_;
  Plan plan_;
  std::vector<PlannedStep> steps_;  // That plan's.
  Rewrites kept_;
};

}  // namespace

ChosenGraph choose_graph(const Tunable& model, PlanRacer& racer, const GraphSearchOptions& options) {
  return GraphSearch(model, racer, options).run();
}

}  // namespace tilewright
