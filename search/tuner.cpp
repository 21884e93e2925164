#include "search/tuner.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <ranges>
#include <utility>

#include "measure/interrupt.h"
#include "runtime/os/parallel.h"
#include "runtime/os/thread_pool.h"
#include "search/kernels/budget.h"
#include "search/kernels/workload_search.h"
#include "search/plans/plan_search.h"
#include "support/format.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kSmallestBatch = 4;
constexpr std::size_t kLargestBatch = 8;
constexpr double kShareOfDescent = 0.2;  // Of the trials, or of the time.
// The share of the run's time that a close last race may add: the longer the run, the more a wrong verdict wastes.
constexpr double kOvertimeShare = 1.0 / 15;
constexpr double kLongestOvertime = 20;
constexpr double kGuessedWorkInNanosecond = 40;  // Operations and bytes.

class Tuner {
 public:
  Tuner(const Tunable& model, const Log& log, const TuneOptions& options, const SearchContext& context)
      : target_(model.target()),
        options_(options),
        context_(context),
        races_builds_(model.races_builds()),
        plans_(races_builds_ ? raced_plans(model, log, options) : summed_plans(model)),
        start_(plans_->start()) {
    if (start_.obstacle) {
      observer_.on_warning(
          say("the model does not run on generated inputs, so its kernels are timed only one by one; "
              "give real ones with ",
              Term::kInputs, ". The cause: ", *start_.obstacle));
    }
    for (WorkloadUse& use : model.workloads(start_.plan)) {
      stop_if_interrupted();
      const auto found = start_.workload_costs.find(use.workload.id());
      Entry entry{.operations = use.workload.operations(),
                  .bytes = use.workload.bytes(),
                  .default_cost = found != start_.workload_costs.end() ? found->second : 0};
      // With no run of the whole to go by, the largest tasks come first, in case the trials do not reach all.
      if (!races_builds_) entry.guessed_cost = use.count * (entry.operations + entry.bytes) / kGuessedWorkInNanosecond;
      std::unique_ptr<Evaluator> evaluator = model.evaluator(use.workload, entry.default_cost > 0);
      if (!evaluator) {
        observer_.on_warning(say(
            use.label, " cannot run at the typical sizes, so it is not tuned; give real inputs with ", Term::kInputs));
        continue;
      }
      entry.search =
          std::make_unique<WorkloadSearch>(use, model.space(use.workload), std::move(evaluator),
                                           WorkloadSearchOptions{target_, options.strategy, context.seed}, log);
      roofline_.observe(entry.operations, entry.bytes, entry.search->cost());
      untrained_trials_ += entry.search->history().size();
      entries_.push_back(std::move(entry));
    }
    search_start_ = elapsed();
    // However short the budget, some of it goes to trials.
    if (const auto budget = options.time_budget)
      deadline_ = std::max(budget->count() - plans_->seconds_to_finish(), search_start_ + budget->count() / 4);
  }

  TuneResult run() {
    const Plan& plan = start_.plan;
    observer_.on_stage(concat("Tuning ", count_of(std::ssize(entries_), "task"),
                              races_builds_ ? concat(" with ", name_of(plan.layout_policy), " layouts") : "",
                              plan.rewrites.empty() ? "" : " and " + count_of(std::ssize(plan.rewrites), "rewrite")));
    TuneResult result{.stop_reason = run_trials()};
    const Seconds overtime(options_.time_budget ? 0 : std::min(kOvertimeShare * elapsed(), kLongestOvertime));
    const std::optional<Selection> selection = plans_->finish(finalists(), overtime, observer_);
    result.progress = progress();
    result.is_raced = selection.has_value();
    result.default_cost = selection ? cost(selection->default_nanoseconds) : result.progress.default_cost;
    result.tuned_cost = selection ? cost(selection->tuned_nanoseconds) : result.progress.estimated_cost;
    result.kernel_cost = cost(sum_of(&Entry::cost_alone));
    return result;
  }

 private:
  // Costs are in the target's unit.
  struct Entry {
    std::unique_ptr<WorkloadSearch> search;
    double operations = 0;
    double bytes = 0;
    double default_cost = 0;    // Inside the model, for all uses.
    double guessed_cost = 1e5;  // Without that, and before its first trial.

    double cost_alone() const { return search->use().count * search->cost(); }

    // A task in a branch that the sample inputs do not take still deserves some trials.
    double cost() const {
      if (default_cost > 0) return default_cost * search->relative_time();
      return search->history().empty() ? guessed_cost : cost_alone() / 4;
    }
  };

  struct Visit {
    Entry* entry = nullptr;
    std::size_t count = 0;
  };

  struct UnderWay {
    Entry* entry = nullptr;
    Trial trial;
  };

  double elapsed() const { return Seconds(Clock::now() - start_time_).count(); }
  bool has_limit() const { return options_.trials || options_.time_budget; }

  std::size_t trials_left() const {
    return options_.trials ? *options_.trials - trials_ - under_way_.size() : std::numeric_limits<std::size_t>::max();
  }

  bool is_nearly_over() const {
    const auto share = [](std::size_t part, std::int64_t whole) {
      return static_cast<double>(part) / static_cast<double>(whole);
    };
    return (options_.trials && share(trials_left(), *options_.trials) < kShareOfDescent) ||
           deadline_ - elapsed() < kShareOfDescent * (deadline_ - search_start_);
  }

  Prospect prospect_of(const Entry& entry) const {
    return {entry.cost(), roofline_.headroom(entry.operations, entry.bytes, entry.search->cost()),
            entry.search->history(), entry.search->trials_under_way()};
  }

  double sum_of(const std::function<double(const Entry&)>& term) const {
    double total = 0;
    for (const Entry& entry : entries_) total += term(entry);
    return total;
  }

  Cost cost(auto amount) const { return {static_cast<double>(amount), target_->cost_unit()}; }

  double estimated_cost() const {
    if (start_.workload_costs.empty()) return sum_of(&Entry::cost_alone);
    const double before = std::ranges::fold_left(start_.workload_costs | std::views::values, 1e-9, std::plus{});
    const double saved =
        sum_of([](const Entry& entry) { return entry.default_cost * (1 - entry.search->relative_time()); });
    return start_.cost * (1 - saved / before);
  }

  double untuned_cost() const {
    if (!start_.workload_costs.empty()) return start_.untuned_cost;
    return sum_of([](const Entry& entry) { return entry.cost_alone() / entry.search->relative_time(); });
  }

  double least_gain() const { return has_limit() ? 0 : least_useful_gain(std::max(estimated_cost(), 1e3)); }

  TuneProgress progress() const {
    double trials_to_come = static_cast<double>(trials_left()) + static_cast<double>(under_way_.size());
    if (!has_limit()) {
      trials_to_come = sum_of([&, least = least_gain()](const Entry& entry) {
        return entry.search->is_finished() ? 0 : static_cast<double>(trials_until(prospect_of(entry), least));
      });
    }
    const double now = elapsed();
    const double pace = (now - search_start_) / static_cast<double>(std::max<std::int64_t>(trials_, 1));
    return {
        .trials = trials_,
        .failed_trials = failed_trials_,
        .seconds = now,
        .seconds_left = std::max(std::min(trials_to_come * pace, deadline_ - now), 0.0) + plans_->seconds_to_finish(),
        .default_cost = cost(untuned_cost()),
        .estimated_cost = cost(estimated_cost())};
  }

  // Gives each core a few kernels to compile, from workloads that are about as promising as the best.
  std::vector<Visit> plan_round() {
    std::vector<std::pair<double, Entry*>> ranking;
    std::size_t defaults = 0;
    for (Entry& entry : entries_) {
      if (!entry.search->is_finished() && !entry.search->awaits_default())
        ranking.emplace_back(expected_gain(prospect_of(entry)), &entry);
      defaults += entry.search->needs_default() ? 1 : 0;
    }
    std::ranges::stable_sort(ranking, std::greater{}, [](const auto& ranked) { return ranked.first; });
    // If there are trials enough, every workload's default schedule is measured first, so that all count as tuned.
    const bool covers_defaults = defaults > 0 && defaults <= trials_left();
    const double bar = ranking.empty() ? 0 : std::max(least_gain(), ranking.front().first / 2);

    // With exact costs, a seed gives the same schedules on any machine.
    const std::size_t round_size =
        target_->has_exact_costs() ? 2 * kLargestBatch : 4 * static_cast<std::size_t>(available_threads());
    std::vector<Visit> visits;
    std::size_t planned = 0;
    for (const auto& [gain, entry] : ranking) {
      if (planned >= std::min(trials_left(), round_size)) break;
      const WorkloadSearch& search = *entry->search;
      if (covers_defaults ? !search.needs_default() : gain < bar) continue;
      const std::size_t wanted =
          search.needs_default() ? 1 : std::clamp(search.history().size() / 8 * 2, kSmallestBatch, kLargestBatch);
      visits.push_back({entry, std::min(wanted, trials_left() - planned)});
      planned += visits.back().count;
    }
    return visits;
  }

  // Training takes time in proportion to the examples, so it waits for a fixed share of new ones.
  std::optional<WorkloadSearch::Job> training_job() {
    if (options_.strategy == Strategy::kRandom || untrained_trials_ < std::max<std::size_t>(8, trained_examples_ / 16))
      return {};
    std::vector<std::vector<Example>> groups;
    trained_examples_ = untrained_trials_ = 0;
    for (const Entry& entry : entries_)
      trained_examples_ += groups.emplace_back(entry.search->proposer().examples()).size();
    return [this, groups = std::move(groups)] { cost_model_.train(groups); };
  }

  // One task's trouble ends only its own search.
  void compile_round(const std::vector<Visit>& visits) {
    std::mutex mutex;
    std::map<const Entry*, std::string> troubles;
    const auto attempt = [&](const Entry* entry, const WorkloadSearch::Job& job) {
      try {
        job();
      } catch (const std::exception& error) {
        const std::scoped_lock lock(mutex);
        troubles.emplace(entry, error.what());
      }
    };
    std::deque<WorkloadSearch::Job> jobs;
    for (const Visit& visit : visits) {
      attempt(visit.entry, [&] {
        for (WorkloadSearch::Job& job : visit.entry->search->start_batch(visit.count, cost_model_)) {
          jobs.emplace_back([&attempt, entry = visit.entry, job = std::move(job)] { attempt(entry, job); });
        }
      });
    }
    if (auto training = training_job()) jobs.push_front(std::move(*training));
    parallel_for(jobs.size(), [&](std::size_t i) {
      if (!was_interrupted()) jobs[i]();
    });
    for (const auto& [entry, cause] : troubles) {
      entry->search->abandon();
      observer_.on_warning(concat(entry->search->use().label, " is tuned no further: ", cause));
    }
  }

  // A trial is submitted as late as possible, so that it is timed against the latest best kernel. Remote workers each
  // get one more queued, which keeps them busy while this machine compiles.
  void make_room(Runner& runner) {
    const auto room = [&] { return std::max<std::size_t>(runner.width(), 1) * (runner.shares_our_cores() ? 1 : 2); };
    while (under_way_.size() >= room() || runner.has_answer()) collect(runner);
  }

  void begin_trials(Entry& entry, Runner& runner) {
    while (true) {
      stop_if_interrupted();
      make_room(runner);
      std::optional<Trial> trial = elapsed() < deadline_ ? entry.search->begin_trial() : std::nullopt;
      if (!trial) return;
      if (std::optional<Request> request = std::exchange(trial->request, std::nullopt)) {
        runner.submit(++tickets_, std::move(*request));
        under_way_.emplace(tickets_, UnderWay{&entry, std::move(*trial)});
      } else {
        end_trial(entry, *trial, {});
      }
    }
  }

  void collect(Runner& runner) {
    const Answer answer = runner.collect();
    const auto [entry, trial] = std::move(under_way_.extract(answer.ticket).mapped());
    if (answer.reply) {
      end_trial(*entry, trial, *answer.reply);
      return;
    }
    entry->search->drop_trial(trial);
    observer_.on_warning(concat("one worker after another was lost during a trial of ", entry->search->use().label,
                                ", perhaps for want of memory, so it is left out"));
  }

  void end_trial(const Entry& entry, const Trial& trial, const Reply& reply) {
    const Record record = entry.search->end_trial(trial, reply);
    ++trials_;
    ++untrained_trials_;
    roofline_.observe(entry.operations, entry.bytes, entry.search->cost());
    if (const auto& failure = record.failure) {
      ++failed_trials_;
      if (trial.is_default && entry.search->is_finished()) {
        observer_.on_warning(say("the default kernel of ", record.label, " failed (", name_of(failure->kind), ": ",
                                 failure->cause, "), so this task is not tuned; ",
                                 failure->kind == FailureKind::kTimeout
                                     ? say("allow it more time with ", Term::kTimeout)
                                     : say("check the model with ", Term::kVerify)));
      }
    }
    observer_.on_trial(progress());
  }

  StopReason run_trials() {
    const std::shared_ptr<Runner> runner =
        context_.workers ? context_.workers : std::make_shared<Runner>(RunnerOptions{.timeout = context_.timeout});
    if (auto training = training_job()) (*training)();
    while (true) {
      while (!under_way_.empty() && runner->shares_our_cores()) collect(*runner);
      if (is_nearly_over()) {
        for (const Entry& entry : entries_) entry.search->proposer().start_descent();
      }
      const std::vector<Visit> visits = elapsed() < deadline_ ? plan_round() : std::vector<Visit>();
      if (visits.empty()) {
        if (under_way_.empty()) return stop_reason();
        collect(*runner);
        continue;
      }
      compile_round(visits);
      for (const Visit& visit : visits) begin_trials(*visit.entry, *runner);
    }
  }

  StopReason stop_reason() const {
    if (trials_left() == 0) return StopReason::kTrials;
    if (elapsed() >= deadline_) return StopReason::kTime;
    const auto is_finished = [](const Entry& entry) { return entry.search->is_finished(); };
    return std::ranges::all_of(entries_, is_finished) ? StopReason::kExhausted : StopReason::kNoGain;
  }

  // Every workload's best schedule, then every workload's second best, and so on.
  std::vector<Plan> finalists() const {
    std::vector<Plan> plans(plans_->finalists_wanted(), start_.plan);
    for (const Entry& entry : entries_) {
      const std::vector<Schedule> leaders = entry.search->proposer().leaders(plans.size());
      for (std::size_t i = 0; i < plans.size() && !leaders.empty(); ++i) {
        plans[i].schedules[entry.search->use().workload.id()] = leaders[i % leaders.size()];
      }
    }
    return plans;
  }

  const Clock::time_point start_time_ = Clock::now();
  const Target& target_;
  const TuneOptions& options_;
  const TuneObserver& observer_ = options_.observer;
  const SearchContext& context_;
  const bool races_builds_;
  const std::unique_ptr<PlanSearch> plans_;
  const StartingPoint start_;
  std::vector<Entry> entries_;
  Roofline roofline_;

  CostModel cost_model_ = context_.cost_model;
  std::size_t trained_examples_ = 0;
  std::size_t untrained_trials_ = 0;

  std::map<std::uint64_t, UnderWay> under_way_;  // By ticket.
  std::uint64_t tickets_ = 0;
  std::int64_t trials_ = 0;
  std::int64_t failed_trials_ = 0;
  double search_start_ = 0;
  double deadline_ = std::numeric_limits<double>::infinity();
};

}  // namespace

TuneResult tune(const Tunable& model, const Log& log, const TuneOptions& options, const SearchContext& context) {
  if (model.races_builds()) options.observer.on_stage("Measuring the untuned model");
  return Tuner(model, log, options, context).run();
}

}  // namespace tilewright
