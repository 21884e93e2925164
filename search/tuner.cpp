#include "search/tuner.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

#include "compiler/integer_values.h"
#include "measure/interrupt.h"
#include "measure/setting.h"
#include "runtime/os/parallel.h"
#include "runtime/os/thread_pool.h"
#include "search/budget.h"
#include "search/contest.h"
#include "search/workload_search.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kSmallestBatch = 4;
constexpr std::size_t kLargestBatch = 8;
constexpr std::size_t kFinalists = 2;
constexpr double kShareOfDescent = 0.2;  // Of the trials, or of the time.
// The longer the run, the more is lost if chance decides its last race.
constexpr double kOvertimeShare = 1.0 / 15;
constexpr double kLongestOvertime = 20;

// Activations and other programs want the last cache too, so weights leave it well before they alone would fill it.
Weights where_weights_are(const Graph& graph, const Target& target) {
  std::int64_t bytes = 0;
  for (const TensorInfo& tensor : graph.tensors) {
    if (tensor.constant) bytes += tensor.constant->size() * bytes_of(tensor.constant->type());
  }
  return 4 * bytes > target.l3_bytes ? Weights::kInMemory : Weights::kInCache;
}

// At each set of typical sizes.
std::vector<IntegerValues> sample_integer_values(const Model& model, std::uint64_t seed) {
  std::vector<IntegerValues> values;
  for (std::size_t set = 0; set < model.typical.size() && !model.offload; ++set) {
    values.push_back(integer_values(model.graph, sample_inputs(model, seed, set), model.typical[set]));
  }
  return values;
}

// Varied integers check a kernel best, but a length or an offset may have to be one that the model produces. Gives
// nothing if the task reads outside its operands either way, as it may at sizes that the model never reaches.
std::optional<OperandRanges> valid_ranges(const Workload& workload, const Target& target, bool has_run,
                                          const std::vector<IntegerValues>& produced) {
  const auto is_integer_input = [](const TaskInput& input) {
    return is_integer(input.type.element) && bytes_of(input.type.element) >= 4;
  };
  if (has_run && (workload.layer || std::ranges::none_of(workload.task->inputs, is_integer_input)))
    return OperandRanges{};
  std::vector<OperandRanges> candidates(1);
  for (const IntegerValues& values : produced) candidates.push_back(values.ranges_for(workload));
  const auto valid = std::ranges::find_if(candidates, [&](const OperandRanges& ranges) {
    return is_defined_on(workload, setting_for(workload, target, Weights::kInCache, ranges));
  });
  return valid != candidates.end() ? std::optional(*valid) : std::nullopt;
}

class Tuner {
 public:
  Tuner(const Model& model, const Target& target, const Log& log, const TuneOptions& options,
        const TuneObserver& observer)
      : options_(options),
        observer_(observer),
        counts_cycles_(target.is_accelerator()),
        contest_(model, target, log, options.seed, options.workers) {
    if (const auto& obstacle = contest_.obstacle()) {
      observer_.on_warning(
          concat("the model does not run on generated inputs, so its kernels are timed only one by one; "
                 "give real ones with --inputs. The cause: ",
                 *obstacle));
    }
    contest_.choose_layouts(options.seconds);
    const std::vector<IntegerValues> produced = sample_integer_values(model, options.seed);
    WorkloadSearchOptions shared{target, options.strategy, options.seed, where_weights_are(model.graph, target)};
    for (WorkloadUse& use : list_workloads(model, contest_.layout_policy(), target)) {
      stop_if_interrupted();
      const double operations = use.workload.operations();
      const double bytes = use.workload.bytes();
      const double default_seconds = contest_.starting_point().seconds_in(use.workload.id());
      const std::optional<OperandRanges> ranges = valid_ranges(use.workload, target, default_seconds > 0, produced);
      if (!ranges) {
        observer_.on_warning(concat(use.label,
                                    " cannot run at the typical sizes, so it is not tuned; give "
                                    "real inputs with --inputs"));
        continue;
      }
      shared.operand_ranges = *ranges;
      entries_.push_back(
          {std::make_unique<WorkloadSearch>(std::move(use), shared, log), operations, bytes, default_seconds});
      roofline_.observe(operations, bytes, entries_.back().search->seconds());
      untrained_trials_ += entries_.back().search->history().size();
    }
    search_start_ = elapsed();
    // However short the budget, some of it goes to trials.
    if (options.seconds)
      deadline_ = std::max(*options.seconds - contest_.seconds_to_select(), search_start_ + *options.seconds / 4);
  }

  TuneResult run() {
    observer_.on_stage(
        concat("Tuning ", entries_.size(), entries_.size() == 1 ? " task" : " tasks",
               counts_cycles_ ? " on the emulator" : concat(" with ", name_of(contest_.layout_policy()), " layouts")));
    TuneResult result{.stop_reason = run_trials(), .workload_count = std::ssize(entries_)};
    result.kernel_seconds = sum_of([](const Entry& entry) { return entry.seconds_alone(); });
    if (contest_.has_races()) {
      observer_.on_stage("Racing the tuned model against the default");
      const double overtime = options_.seconds ? 0 : std::min(kOvertimeShare * elapsed(), kLongestOvertime);
      result.selection = contest_.select(finalists(), overtime, observer_.on_warning);
      if (result.selection->layout_policy != contest_.layout_policy()) {
        observer_.on_warning("the tuned layouts lost the last race; run the command again to tune those that won");
      }
    }
    result.progress = progress();
    return result;
  }

 private:
  struct Entry {
    std::unique_ptr<WorkloadSearch> search;
    double operations = 0;
    double bytes = 0;
    double default_seconds = 0;  // Inside the model, for all uses.

    double seconds_alone() const { return search->use().count * search->seconds(); }

    // A task in a branch that the sample inputs do not take still deserves some trials.
    double seconds() const {
      if (default_seconds > 0) return default_seconds * search->relative_time();
      return search->history().empty() ? 1e-4 : seconds_alone() / 4;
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

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  bool has_limit() const { return options_.trials || options_.seconds; }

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
    return {entry.seconds(), roofline_.headroom(entry.operations, entry.bytes, entry.search->seconds()),
            entry.search->history(), entry.search->trials_under_way()};
  }

  double sum_of(const std::function<double(const Entry&)>& term) const {
    double total = 0;
    for (const Entry& entry : entries_) total += term(entry);
    return total;
  }

  double estimated_seconds() const {
    if (contest_.obstacle()) return sum_of([](const Entry& entry) { return entry.seconds_alone(); });
    double before = 1e-9;
    for (const auto& [workload, seconds] : contest_.starting_point().workload_seconds) before += seconds;
    const double saved =
        sum_of([](const Entry& entry) { return entry.default_seconds * (1 - entry.search->relative_time()); });
    return contest_.starting_point().seconds * (1 - saved / before);
  }

  double default_seconds() const {
    if (!contest_.obstacle()) return contest_.default_seconds();
    return sum_of([](const Entry& entry) { return entry.seconds_alone() / entry.search->relative_time(); });
  }

  double least_gain() const { return has_limit() ? 0 : least_useful_gain(std::max(estimated_seconds(), 1e-6)); }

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
        .seconds_left = std::max(std::min(trials_to_come * pace, deadline_ - now), 0.0) + contest_.seconds_to_select(),
        .default_seconds = default_seconds(),
        .estimated_seconds = estimated_seconds(),
        .counts_cycles = counts_cycles_};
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
    // If the trials suffice, every workload gets its default's first, and with it the record that --require-tuned
    // wants.
    const bool covers_defaults = defaults > 0 && defaults <= trials_left();
    const double bar = ranking.empty() ? 0 : std::max(least_gain(), ranking.front().first / 2);

    // With exact times, a seed gives the same schedules on any machine.
    const std::size_t round_size =
        counts_cycles_ ? 2 * kLargestBatch : 4 * static_cast<std::size_t>(available_threads());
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

  // A trial begins as late as it can, so that it meets the latest winner. But other machines get one in reserve each,
  // which keeps them busy while this one compiles.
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
    roofline_.observe(entry.operations, entry.bytes, entry.search->seconds());
    if (const auto& failure = record.failure) {
      ++failed_trials_;
      if (trial.is_default) {
        observer_.on_warning(concat("the default kernel of ", record.label, " failed (", name_of(failure->kind), ": ",
                                    failure->cause, "), so this task is not tuned; ",
                                    failure->kind == FailureKind::kTimeout ? "allow it more time with --timeout"
                                                                           : "check the model with `tune verify`"));
      }
    }
    observer_.on_trial(progress());
  }

  StopReason run_trials() {
    const std::shared_ptr<Runner> runner =
        options_.workers ? options_.workers : std::make_shared<Runner>(RunnerOptions{.timeout = options_.timeout});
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

  // Every workload's best schedule, then every workload's second best.
  std::vector<Recipe> finalists() const {
    std::vector<Recipe> recipes(kFinalists, {.layout_policy = contest_.layout_policy()});
    for (const Entry& entry : entries_) {
      const std::vector<Schedule> leaders = entry.search->proposer().leaders(kFinalists);
      for (std::size_t i = 0; i < kFinalists && !leaders.empty(); ++i) {
        recipes[i].schedules[entry.search->use().workload.id()] = leaders[std::min(i, leaders.size() - 1)];
      }
    }
    return recipes;
  }

  const Clock::time_point start_ = Clock::now();
  const TuneOptions& options_;
  const TuneObserver& observer_;
  const bool counts_cycles_;
  Contest contest_;
  std::vector<Entry> entries_;
  Roofline roofline_;

  CostModel cost_model_ = options_.cost_model;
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

TuneResult tune(const Model& model, const Target& target, const Log& log, const TuneOptions& options,
                const TuneObserver& observer) {
  observer.on_stage(target.is_accelerator() ? "Counting the baseline's cycles"
                                            : "Building and timing the untuned model");
  return Tuner(model, target, log, options, observer).run();
}

}  // namespace tilewright
