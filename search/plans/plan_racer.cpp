#include "search/plans/plan_racer.h"

#include <algorithm>
#include <ranges>

#include "measure/compare/comparison.h"
#include "measure/interrupt.h"

namespace tilewright {
namespace {

constexpr Seconds kLongestRace{4};
constexpr double kShareOfRace = 1.0 / 25;  // Of a time budget.
constexpr std::size_t kMostRounds = 21;
// Against such a run, warming up and timing the steps cost nothing, so one run serves for all.
constexpr double kLongRunSeconds = 0.2;
// How far tuning may move an output away from the default build's. Integers may not move.
constexpr Tolerance kLargestDeparture{.rel_l2 = 5e-5};

}  // namespace

bool is_same_build(const Plan& a, const Plan& b) { return a.schedules == b.schedules && a.rewrites == b.rewrites; }

bool has_same_graph(const Plan& a, const Plan& b) {
  return a.layout_policy == b.layout_policy && a.rewrites == b.rewrites;
}

std::map<std::string, double> workload_nanoseconds(const RaceTimes& times) {
  std::map<std::string, double> totals;
  for (const StepTime& step : times.steps) totals[step.workload] += step.seconds * 1e9;
  return totals;
}

PlanRacer::PlanRacer(const Tunable& model, std::optional<Seconds> budget)
    : model_(model), longest_race_(budget ? std::min(kLongestRace, *budget * kShareOfRace) : kLongestRace) {
  const auto start = std::chrono::steady_clock::now();
  untuned_ = completed({});
  const Library library = library_of(untuned_);
  SampleInputs inputs = model_.sample_inputs();
  try {
    for (const NamedArrays& set : inputs.sets) run_seconds_ += library.time(set).front();
  } catch (const InputError& error) {
    if (!inputs.are_generated || error.problem().where == Term::kWorker) throw;
    obstacle_ = error.message();
  }
  input_sets_ = std::move(inputs.sets);
  // This includes sending it to a worker.
  build_seconds_ = Seconds(std::chrono::steady_clock::now() - start).count() - run_seconds_;
  if (!budget || run_seconds_ < kLongRunSeconds) return;
  const double affordable = budget->count() * kShareOfRace / turn_seconds();
  least_rounds_ = static_cast<std::size_t>(std::clamp<double>(affordable, 1, TimeRatio::kLeastRounds));
}

double PlanRacer::turn_seconds() const {
  return run_seconds_ >= kLongRunSeconds ? run_seconds_ : 2 * std::max(run_seconds_, 0.003);
}

double PlanRacer::race_seconds(int builds) const {
  return builds * static_cast<double>(least_rounds_) * turn_seconds();
}

Plan PlanRacer::completed(Plan plan) const {
  Plan whole = plan.unscheduled();
  for (const WorkloadUse& use : model_.workloads(plan)) {
    auto given = plan.schedules.extract(use.workload.id());
    whole.schedules[use.workload.id()] = given ? given.mapped() : model_.space(use.workload)->default_schedule();
  }
  return whole;
}

// Each kernel has passed its own check, but a network can magnify errors that are small in every layer.
Plan PlanRacer::within_accuracy(const Plan& plan) {
  Plan fine = plan;
  for (const WorkloadUse& use : model_.workloads(plan)) {
    const std::string id = use.workload.id();
    if (model_.space(use.workload)->rounds_coarsely(plan.schedules.at(id))) fine.schedules.erase(id);
  }
  const auto stays_close = [&](const NamedArrays& inputs) {
    return std::ranges::equal(library_of(plan).run(inputs), library_of(untuned_).run(inputs),
                              [](const NamedArray& actual, const NamedArray& expected) {
                                return compare(actual, expected.array, kLargestDeparture).passed();
                              });
  };
  return is_same_build(fine, plan) || std::ranges::all_of(input_sets_, stays_close) ? plan : completed(fine);
}

Library PlanRacer::library_of(const Plan& plan) {
  const auto known = std::ranges::find_if(builds_, [&](const Build& build) { return is_same_build(build.plan, plan); });
  return (known != builds_.end() ? *known : builds_.emplace_back(plan, model_.build_to_compare(plan))).library;
}

void PlanRacer::keep_builds_of(const std::vector<Plan>& plans) {
  std::erase_if(builds_, [&](const Build& build) {
    const auto is_its_plan = std::bind_front(is_same_build, std::cref(build.plan));
    return !is_its_plan(untuned_) && std::ranges::none_of(plans, is_its_plan);
  });
}

// A large model is slow to load, so each build loads once.
std::vector<RaceTimes> PlanRacer::run_race(const std::vector<Plan>& plans, RaceOptions options) {
  std::vector<Entrant> entrants;
  std::vector<std::size_t> lanes;
  for (const Plan& plan : plans) {
    stop_if_interrupted();
    const auto first = std::ranges::find_if(plans, std::bind_front(is_same_build, std::cref(plan)));
    lanes.push_back(&*first == &plan ? entrants.size() : lanes[first - plans.begin()]);
    if (&*first == &plan) entrants.push_back({[library = library_of(plan)] { return library; }, input_sets_});
  }
  if (entrants.size() == 1) options.longest = options.overtime = {};
  options.threshold_percent = kLeastGainPercent;
  options.least_rounds = least_rounds_;
  options.most_rounds = kMostRounds;
  options.steps = run_seconds_ >= kLongRunSeconds ? StepTiming::kInstead : StepTiming::kAlso;
  const std::vector<RaceTimes> times = race(entrants, options);
  return {std::from_range, lanes | std::views::transform([&](std::size_t lane) { return times[lane]; })};
}

std::vector<RaceTimes> PlanRacer::time_kernels(const std::vector<Plan>& plans) {
  return run_race(plans, {.longest = longest_race_ / 8});
}

std::vector<RaceTimes> PlanRacer::settle(const std::vector<Plan>& plans, Seconds overtime) {
  return run_race(plans, {.longest = longest_race_, .overtime = overtime});
}

}  // namespace tilewright
