#include <algorithm>
#include <cmath>
#include <ranges>

#include "search/plans/evidence.h"
#include "search/plans/graph_search.h"
#include "search/plans/plan_search.h"
#include "search/plans/resolve.h"
#include "support/version.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

// Pricing rewrites takes as long as some hundred trials.
constexpr std::int64_t kTrialsWorthRewrites = 100;
constexpr std::int64_t kTrialsForEachHeat = 500;
constexpr int kMostHeats = 4;
constexpr int kFinalistsInHeat = 2;
// Of a time budget.
constexpr double kShareForGraph = 0.25;
constexpr double kShareForHeats = 0.15;
// What the evidence has to promise for a selection to be replaced, so that runs do not trade equal builds for ever.
constexpr double kLeastPromise = 0.005;

class RacedPlans final : public PlanSearch {
 public:
  RacedPlans(const Tunable& model, const Log& log, const TuneOptions& options)
      : model_(model),
        log_(log),
        options_(options),
        before_(resolve(model, log)),
        last_selection_(log.selection(model.graph_key(), model.target())),
        racer_(model, options.time_budget) {}

  StartingPoint start() override {
    const bool is_settled = last_selection_ || 2 * before_.count(Coverage::kTuned) > std::ssize(before_.workloads);
    if (is_settled) start_.plan = before_.plan.unscheduled();
    start_.obstacle = racer_.obstacle();
    if (start_.obstacle) return start_;

    // It leaves time for the last build and race of the search.
    const auto can_afford = [&](int builds) {
      const double needed = builds * (racer_.build_seconds() + racer_.race_seconds(2));
      return Seconds(Clock::now() - start_time_).count() + needed < share_of_budget(kShareForGraph);
    };
    const ChosenGraph graph =
        choose_graph(model_, racer_,
                     {.settled = is_settled ? std::optional(start_.plan) : std::nullopt,
                      .races_policies = can_afford(2),
                      .tries_rewrites = options_.trials.value_or(kTrialsWorthRewrites) >= kTrialsWorthRewrites,
                      .has_time = std::bind_front(can_afford, 2)});
    defaults_ = graph.plan;
    start_ = {defaults_.unscheduled(), 1e9 * graph.times.seconds, workload_nanoseconds(graph.times),
              1e9 * graph.untuned_times.seconds};
    // Another tuner may have logged a selection meanwhile.
    if (!is_settled && !defaults_.rewrites.empty() && !log_.selection(model_.graph_key(), model_.target()))
      log_.add(selection_of_graph(defaults_, graph.times, graph.untuned_times));
    return start_;
  }

  std::size_t finalists_wanted() const override {
    return kFinalistsInHeat * static_cast<std::size_t>(std::max(heats(), 1));
  }

  // The last race has a build of its own, and so has the user afterwards.
  double seconds_to_finish() const override {
    return (heats() == 0 ? 0 : heats() + 1) * heat_seconds() + 2 * racer_.build_seconds() + racer_.race_seconds(4);
  }

  std::optional<Selection> finish(const std::vector<Plan>& finalists, Seconds overtime,
                                  const TuneObserver& observer) override {
    if (start_.obstacle) return std::nullopt;
    observer.on_stage("Racing the tuned model against the default");
    recall_evidence();
    const Plan previous = racer_.within_accuracy(racer_.completed(before_.plan));
    const Plan mix = racer_.within_accuracy(best_mix(finalists, previous));
    const std::vector<Plan> plans{racer_.untuned(), previous, mix};
    racer_.keep_builds_of(plans);
    const std::vector<RaceTimes> times = racer_.settle(plans, overtime);
    if (has_same_graph(mix, plans.front())) note_race({plans.front(), previous, mix}, times);

    const std::size_t holder = times[1].seconds <= times[0].seconds ? 1 : 0;
    const bool is_proven = last_selection_ && !last_selection_->is_provisional() && holder == 1;
    const std::size_t winner = should_replace(plans[holder], is_proven, mix, times[2].over(times[holder])) ? 2 : holder;
    if (!has_same_graph(plans[winner], mix))
      observer.on_warning("the tuned layouts and fusions lost the last race, so builds keep the earlier ones");
    return logged(selection_of(plans[winner], times[winner], times.front()));
  }

 private:
  double share_of_budget(double share) const {
    return share * options_.time_budget.value_or(Seconds(INFINITY)).count();
  }
  double heat_seconds() const {
    return kFinalistsInHeat * racer_.build_seconds() + racer_.race_seconds(kFinalistsInHeat + 1);
  }

  // With the one in which the best two of each workload meet again.
  int heats() const {
    const std::int64_t earned =
        options_.trials ? std::max<std::int64_t>(*options_.trials / kTrialsForEachHeat, 1) : kMostHeats;
    const double affordable = share_of_budget(kShareForHeats) / heat_seconds() - 1;
    return static_cast<int>(
        std::clamp<double>(std::min<double>(affordable, static_cast<double>(earned)), 0, kMostHeats));
  }

  void recall_evidence() {
    if (!last_selection_ || last_selection_->stamp.generator != kCodeGeneratorVersion) return;
    for (const WorkloadUse& use : model_.workloads(defaults_)) {
      const Choice* choice = last_selection_->choice_for(use.workload);
      if (choice == nullptr) continue;
      std::vector<Showing> showings = choice->showings;
      std::erase_if(showings, [space = model_.space(use.workload)](const Showing& showing) {
        return space->objection(showing.schedule).has_value();
      });
      evidence_.recall(use.workload.id(), std::move(showings));
    }
  }

  // The first plan has the default schedules.
  void note_race(const std::vector<Plan>& plans, const std::vector<RaceTimes>& times) {
    for (const auto& [plan, own] : std::views::zip(plans, times)) {
      const auto first = std::ranges::find_if(plans, std::bind_front(is_same_build, std::cref(plan)));
      if (&*first == &plan && has_same_graph(plan, defaults_))
        evidence_.add(plan, workload_nanoseconds(own), defaults_, workload_nanoseconds(times.front()));
    }
  }

  // Each build tries one schedule of every workload at once.
  void run_heat(std::vector<Plan> plans) {
    plans.insert(plans.begin(), defaults_);
    racer_.keep_builds_of(plans);
    note_race(plans, racer_.time_kernels(plans));
  }

  // Every workload's schedule of this rank, or its best if it has fewer.
  Plan ranked(std::size_t rank, Plan otherwise) const {
    for (auto& [workload, schedule] : otherwise.schedules) {
      const std::vector<Schedule> ranking = evidence_.ranking(workload);
      if (!ranking.empty()) schedule = ranking[rank < ranking.size() ? rank : 0];
    }
    return otherwise;
  }

  // Takes each workload's schedule by its time inside the model, where a kernel that won alone may lose.
  Plan best_mix(std::vector<Plan> finalists, const Plan& previous) {
    for (Plan& finalist : finalists) {
      finalist.schedules.insert_range(defaults_.schedules);
    }
    if (heats() == 0) return finalists.front();
    if (has_same_graph(previous, defaults_) && !is_same_build(previous, defaults_)) finalists.push_back(previous);
    for (const auto heat : finalists | std::views::chunk(kFinalistsInHeat)) run_heat({std::from_range, heat});
    if (heats() > 1) run_heat({ranked(0, defaults_), ranked(1, defaults_)});
    return ranked(0, finalists.front());
  }

  double expected_nanoseconds(const Plan& plan) const {
    double total = 0;
    for (const auto& [workload, time] : start_.workload_costs)
      total += time *
               (plan.schedules.contains(workload) ? evidence_.relative_time(workload, plan.schedules.at(workload)) : 1);
    return total;
  }

  // One race of whole builds is noisier than the sum of the kernels' evidence, so it only has a veto.
  bool should_replace(const Plan& holder, bool is_proven, const Plan& mix, const TimeRatio& raced) const {
    if (judge(raced, kLeastGainPercent) == SpeedVerdict::kFaster) return true;
    if (raced.low > 1) return false;
    if (!has_same_graph(holder, mix) || heats() == 0) return raced.median < (is_proven ? 1 - kLeastPromise : 1);
    const double promise = 1 - expected_nanoseconds(mix) / expected_nanoseconds(holder);
    return promise > kLeastPromise || (!is_proven && raced.median < 1);
  }

  Selection selection_of_graph(const Plan& plan, const RaceTimes& times, const RaceTimes& untuned_times) const {
    return {.graph = model_.graph_key(),
            .target = model_.target(),
            .model = model_.model_name(),
            .layout_policy = plan.layout_policy,
            .rewrites = plan.rewrites,
            .default_nanoseconds = std::llround(1e9 * untuned_times.seconds),
            .tuned_nanoseconds = std::llround(1e9 * times.seconds),
            .stamp = Stamp::now()};
  }

  Selection selection_of(const Plan& plan, const RaceTimes& times, const RaceTimes& untuned_times) const {
    Selection selection = selection_of_graph(plan, times, untuned_times);
    // Another graph's default kernels ran only in earlier races. The untuned build ran in both, which shows how the
    // machine has drifted.
    const bool is_untuned_graph = has_same_graph(plan, racer_.untuned());
    const double drift = is_untuned_graph ? 1 : 1e9 * untuned_times.seconds / start_.untuned_cost;
    auto before = is_untuned_graph ? workload_nanoseconds(untuned_times) : start_.workload_costs;
    auto after = workload_nanoseconds(times);
    for (const WorkloadUse& use : model_.workloads(plan)) {
      const std::string id = use.workload.id();
      selection.choices.push_back({key_of(use.workload), plan.schedules.at(id), std::llround(drift * before[id]),
                                   std::llround(after[id]), use.workload.own_site, evidence_.best_showings(id)});
    }
    std::ranges::sort(selection.choices, {},
                      [](const Choice& choice) { return std::tie(choice.workload, choice.own_site); });
    return selection;
  }

  // If it is the log's selection already, only its evidence is new.
  Selection logged(Selection selection) {
    std::optional<Selection> last = log_.selection(selection.graph, selection.target);
    // The latest date wins, and another machine's clock may have been ahead of ours.
    if (last && last->stamp.date >= selection.stamp.date) selection.stamp.date = just_after(last->stamp.date);
    const auto chosen = [](const Choice& choice) {
      return std::tie(choice.workload, choice.own_site, choice.schedule);
    };
    if (!last || last->stamp.generator != kCodeGeneratorVersion || last->rewrites != selection.rewrites ||
        !std::ranges::equal(last->choices, selection.choices, {}, chosen, chosen)) {
      log_.add(selection);
      return selection;
    }
    for (auto [old, latest] : std::views::zip(last->choices, selection.choices)) {
      if (!latest.showings.empty()) old.showings = latest.showings;
    }
    log_.update_showings(*last);
    return selection;
  }

  const Clock::time_point start_time_ = Clock::now();
  const Tunable& model_;
  Log log_;
  const TuneOptions& options_;
  const Resolution before_;
  const std::optional<Selection> last_selection_;  // Of an earlier run, for this model and target.
  PlanRacer racer_;
  StartingPoint start_;
  Plan defaults_;  // The starting point's plan, complete.
  Evidence evidence_;
};

}  // namespace

std::unique_ptr<PlanSearch> raced_plans(const Tunable& model, const Log& log, const TuneOptions& options) {
  return std::make_unique<RacedPlans>(model, log, options);
}

}  // namespace tilewright
