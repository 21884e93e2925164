#include <algorithm>
#include <cmath>
#include <ranges>

#include "measure/compare/comparison.h"
#include "measure/interrupt.h"
#include "measure/race/race.h"
#include "search/plans/plan_search.h"
#include "search/plans/resolve.h"
#include "support/error.h"
#include "support/version.h"

namespace tilewright {
namespace {

constexpr Seconds kRaceTime{4};
constexpr std::size_t kMostRounds = 21;
// Other layouts, a finalist other than the first, or a new selection must gain more than this.
constexpr double kLeastGainPercent = 2;
// In a race this uneven, the build that the log gave before stays unless it surely loses.
constexpr double kNoisySpread = 1.15;
// How far tuning may move an output away from the default build's. Integers may not move.
constexpr Tolerance kLargestDeparture{.rel_l2 = 5e-5};

// Plans that give the same workloads the same schedules are the same build. Both must be complete.
bool is_same_build(const Plan& a, const Plan& b) { return a.schedules == b.schedules && a.rewrites == b.rewrites; }

bool has_same_graph(const Plan& a, const Plan& b) {
  return a.layout_policy == b.layout_policy && a.rewrites == b.rewrites;
}

// Keeps the first of equals.
void remove_repeats(std::vector<Plan>& plans) {
  for (auto first = plans.begin(); first != plans.end(); ++first)
    plans.erase(std::remove_if(first + 1, plans.end(), std::bind_front(is_same_build, std::cref(*first))), plans.end());
}

// By Workload::id(), for all uses in one run.
std::map<std::string, double> workload_nanoseconds(const RaceTimes& times) {
  std::map<std::string, double> totals;
  for (const StepTime& step : times.steps) totals[step.workload] += step.seconds * 1e9;
  return totals;
}

bool surely_beats(const RaceTimes& challenger, const RaceTimes& holder) {
  return judge(challenger.over(holder), kLeastGainPercent) == SpeedVerdict::kFaster;
}

class RacedPlans final : public PlanSearch {
 public:
  RacedPlans(const Tunable& model, const Log& log)
      : model_(model),
        log_(log),
        before_(resolve(model, log)),
        has_selection_(log.selection(model.graph_key(), model.target()).has_value()) {}

  // Keeps the graph that the log has tuned, and else races the layout policies' default builds, if there is time.
  StartingPoint start(std::optional<Seconds> budget) override {
    build_untuned();
    race_time_ = std::min(kRaceTime, budget.value_or(Seconds(1e9)) / 25);
    std::vector<Plan> plans{untuned()};
    const bool is_settled = has_selection_ || 2 * before_.count(Coverage::kTuned) > std::ssize(before_.workloads);
    if (is_settled) {
      start_.plan = before_.plan.unscheduled();
      plans.push_back(completed(start_.plan));
    } else if (!budget || budget->count() > 12 * build_seconds_) {
      for (const LayoutPolicy policy : kLayoutPolicies) plans.push_back(completed({policy}));
    }
    if (start_.obstacle) return start_;

    const std::vector<RaceTimes> times = run_race(plans);
    std::size_t chosen = is_settled ? plans.size() - 1 : winner_of(times);
    // All the trials go to these layouts, so a lucky win would be dear.
    if (!is_settled && !surely_beats(times[chosen], times.front())) chosen = 0;
    start_ = {plans[chosen].unscheduled(), 1e9 * times[chosen].seconds, workload_nanoseconds(times[chosen]),
              1e9 * times.front().seconds};
    keep_builds_of({plans.front(), plans[chosen]});
    return start_;
  }

  double seconds_to_finish() const override {
    const double round = 3 * 2 * std::max(start_.untuned_cost * 1e-9, 0.003);  // Three builds, each run twice.
    return 3 * build_seconds_ +
           2 * std::clamp(race_time_.count(), TimeRatio::kLeastRounds * round, kMostRounds * round);
  }

  // Races the best mix against the default build and against what the log gave before.
  std::optional<Selection> finish(const std::vector<Plan>& finalists, Seconds overtime,
                                  const TuneObserver& observer) override {
    if (start_.obstacle) return std::nullopt;
    observer.on_stage("Racing the tuned model against the default");
    const Plan previous = within_accuracy(completed(before_.plan));
    std::vector<Plan> ingredients;
    for (const Plan& finalist : finalists) ingredients.push_back(completed(finalist));
    ingredients.push_back(completed(start_.plan));
    if (has_same_graph(previous, start_.plan)) ingredients.push_back(previous);
    const Plan mix = within_accuracy(best_mix(std::move(ingredients)));
    std::vector<Plan> plans{untuned(), previous, mix};
    keep_builds_of(plans);

    const std::vector<RaceTimes> times = run_race(plans, overtime);
    const auto position_of = [&](const Plan& plan) -> std::size_t {
      return std::ranges::find_if(plans, std::bind_front(is_same_build, std::cref(plan))) - plans.begin();
    };
    const std::size_t holder = position_of(previous);
    std::size_t winner = winner_of(times);
    // Another graph has had no trials, so a lucky win would throw the whole run away.
    if (!has_same_graph(plans[winner], mix) && !surely_beats(times[winner], times[position_of(mix)]))
      winner = position_of(mix);
    if (const TimeRatio ratio = times[winner].over(times[holder]); ratio.spread > kNoisySpread && ratio.high >= 1) {
      observer.on_warning(
          say("this machine is too noisy to tell whether the new schedules are faster, so builds keep "
              "the earlier ones; tune again with ",
              Term::kTrials, " 0 when it is quiet"));
      winner = holder;
    }
    // Otherwise every further run could trade a proven build for one that is as good now, and slower on another day.
    const bool is_proven = has_selection_ && times[holder].seconds <= times.front().seconds;
    if (is_proven && !surely_beats(times[winner], times[holder])) winner = holder;
    if (!has_same_graph(plans[winner], start_.plan))
      observer.on_warning("the tuned layouts lost the last race; tune again to tune those that won");
    return logged(selection_of(plans[winner], times[winner], times.front()));
  }

 private:
  struct Build {
    Plan plan;  // Complete.
    Library library;
  };

  const Plan& untuned() const { return builds_.front().plan; }

  void build_untuned() {
    const auto start = std::chrono::steady_clock::now();
    const Library library = library_of(completed({}));
    double run_seconds = 0;
    SampleInputs inputs = model_.sample_inputs();
    try {
      for (const NamedArrays& set : inputs.sets) run_seconds += library.time(set).front();
    } catch (const InputError& error) {
      if (!inputs.are_generated || error.problem().where == Term::kWorker) throw;
      start_.obstacle = error.message();
    }
    input_sets_ = std::move(inputs.sets);
    // This includes sending it to a worker.
    build_seconds_ = Seconds(std::chrono::steady_clock::now() - start).count() - run_seconds;
  }

  // With a schedule for every workload, and for no other.
  Plan completed(Plan plan) const {
    Plan whole = plan.unscheduled();
    for (const WorkloadUse& use : model_.workloads(plan)) {
      auto given = plan.schedules.extract(use.workload.id());
      whole.schedules[use.workload.id()] = given ? given.mapped() : model_.space(use.workload)->default_schedule();
    }
    return whole;
  }

  Library library_of(const Plan& plan) {
    const auto known =
        std::ranges::find_if(builds_, [&](const Build& build) { return is_same_build(build.plan, plan); });
    return (known != builds_.end() ? *known : builds_.emplace_back(plan, model_.build_to_compare(plan))).library;
  }

  void keep_builds_of(const std::vector<Plan>& plans) {
    std::erase_if(builds_, [&](const Build& build) {
      return std::ranges::none_of(plans, std::bind_front(is_same_build, std::cref(build.plan)));
    });
  }

  // Each kernel has passed its own check, but a network can magnify errors that are small in every layer.
  Plan within_accuracy(const Plan& plan) {
    Plan fine = plan;
    for (const WorkloadUse& use : model_.workloads(plan)) {
      const std::string id = use.workload.id();
      if (model_.space(use.workload)->rounds_coarsely(plan.schedules.at(id))) fine.schedules.erase(id);
    }
    const auto stays_close = [&](const NamedArrays& inputs) {
      return std::ranges::equal(library_of(plan).run(inputs), library_of(untuned()).run(inputs),
                                [](const NamedArray& actual, const NamedArray& expected) {
                                  return compare(actual, expected.array, kLargestDeparture).passed();
                                });
    };
    return is_same_build(fine, plan) || std::ranges::all_of(input_sets_, stays_close) ? plan : completed(fine);
  }

  // Drops repeated plans, and gives the times of those that remain. A large model is slow to load, so each loads once.
  std::vector<RaceTimes> run_race(std::vector<Plan>& plans, Seconds overtime = {}) {
    remove_repeats(plans);
    std::vector<Entrant> entrants;
    for (const Plan& plan : plans) {
      stop_if_interrupted();
      entrants.push_back({[library = library_of(plan)] { return library; }, input_sets_});
    }
    return race(entrants, {.threshold_percent = kLeastGainPercent,
                           .longest = plans.size() > 1 ? race_time_ : Seconds{},
                           .most_rounds = kMostRounds,
                           .overtime = overtime,
                           .times_steps = true});
  }

  // Takes each workload's schedule from whichever plan runs it fastest inside the model.
  Plan best_mix(std::vector<Plan> plans) {
    remove_repeats(plans);
    Plan mix = plans.front();
    if (plans.size() == 1) return mix;
    auto times = run_race(plans) | std::views::transform(workload_nanoseconds) | std::ranges::to<std::vector>();
    for (auto& [workload, schedule] : mix.schedules) {
      // Plans that share a schedule pool their times.
      std::map<Schedule, std::pair<double, int>> totals;
      for (std::size_t i = 0; i < plans.size(); ++i) {
        auto& [sum, count] = totals[plans[i].schedules.at(workload)];
        sum += times[i][workload];
        ++count;
      }
      double to_beat = (1 - kLeastGainPercent / 100) * totals[schedule].first / totals[schedule].second;
      for (const auto& [other, total] : totals) {
        if (total.first / total.second >= to_beat) continue;
        to_beat = total.first / total.second;
        schedule = other;
      }
    }
    return mix;
  }

  Selection selection_of(const Plan& plan, const RaceTimes& times, const RaceTimes& untuned_times) const {
    Selection selection{.graph = model_.graph_key(),
                        .target = model_.target(),
                        .model = model_.model_name(),
                        .layout_policy = plan.layout_policy,
                        .rewrites = plan.rewrites,
                        .default_nanoseconds = std::llround(1e9 * untuned_times.seconds),
                        .tuned_nanoseconds = std::llround(1e9 * times.seconds),
                        .stamp = Stamp::now()};
    // Another graph's default kernels ran only in the first race. The untuned build ran in both, which shows how the
    // machine has drifted.
    const bool is_untuned_graph = has_same_graph(plan, untuned());
    const double drift = is_untuned_graph ? 1 : 1e9 * untuned_times.seconds / start_.untuned_cost;
    auto before = is_untuned_graph ? workload_nanoseconds(untuned_times) : start_.workload_costs;
    auto after = workload_nanoseconds(times);
    for (const WorkloadUse& use : model_.workloads(plan)) {
      const std::string id = use.workload.id();
      selection.choices.push_back({key_of(use.workload), plan.schedules.at(id), std::llround(drift * before[id]),
                                   std::llround(after[id]), use.workload.own_site});
    }
    std::ranges::sort(selection.choices, {},
                      [](const Choice& choice) { return std::tie(choice.workload, choice.own_site); });
    return selection;
  }

  // Adds it to the log, unless it is the log's selection already.
  Selection logged(Selection selection) {
    const std::optional<Selection> last = log_.selection(selection.graph, selection.target);
    // The latest date wins, and another machine's clock may have been ahead of ours.
    if (last && last->stamp.date >= selection.stamp.date) selection.stamp.date = just_after(last->stamp.date);
    const auto chosen = [](const Choice& choice) {
      return std::tie(choice.workload, choice.own_site, choice.schedule);
    };
    const bool is_logged = last && last->stamp.generator == kCodeGeneratorVersion &&
                           last->rewrites == selection.rewrites &&
                           std::ranges::equal(last->choices, selection.choices, {}, chosen, chosen);
    if (!is_logged) log_.add(selection);
    return selection;
  }

  const Tunable& model_;
  Log log_;
  const Resolution before_;
  const bool has_selection_;  // An earlier race has chosen this model's plan.
  std::vector<NamedArrays> input_sets_;
  std::vector<Build> builds_;  // The untuned one comes first.
  double build_seconds_ = 0;
  Seconds race_time_{};
  StartingPoint start_;
};

}  // namespace

std::unique_ptr<PlanSearch> raced_plans(const Tunable& model, const Log& log) {
  return std::make_unique<RacedPlans>(model, log);
}

}  // namespace tilewright
