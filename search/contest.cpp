#include "search/contest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>

#include "compiler/random_models.h"
#include "measure/interrupt.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/layer_space.h"
#include "schedules/forms/forms.h"
#include "schedules/space/space.h"
#include "support/error.h"
#include "target/accelerators.h"

namespace tilewright {
namespace {

constexpr double kRaceSeconds = 4;
// Another layout policy, a finalist other than the first, or a new selection must gain more than a race's noise.
constexpr double kClearGain = 0.98;
// In a race this uneven, the build that the log gave before stays unless it surely loses.
constexpr double kNoisySpread = 1.15;
// The relative L2 by which tuning may move a float output away from the default build's. Integers may not move.
constexpr double kLargestDeparture = 5e-5;

bool operator==(const Recipe& a, const Recipe& b) { return a.schedules == b.schedules; }

// Keeps the first of equals. Policies that give the same workloads are equal.
void remove_repeats(std::vector<Recipe>& recipes) {
  for (auto first = recipes.begin(); first != recipes.end(); ++first) {
    recipes.erase(std::remove_if(first + 1, recipes.end(), [&](const Recipe& other) { return other == *first; }),
                  recipes.end());
  }
}

bool is_close(const NamedArray& actual, const NamedArray& expected) {
  if (actual.array.dims() != expected.array.dims()) return false;
  if (expected.array.type() == DType::kString) return true;
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0; i < expected.array.size(); ++i) {
    const double value = expected.array.real_at(i);
    if (!std::isfinite(value)) continue;
    error += std::pow(actual.array.real_at(i) - value, 2);
    size += value * value;
  }
  return std::sqrt(error) <= (is_float(expected.array.type()) ? kLargestDeparture * std::sqrt(size) : 0);
}

std::int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

}  // namespace

Contest::Contest(const Model& model, Target target, Log log, std::uint64_t seed, std::shared_ptr<Runner> workers)
    : model_(with_repeating_draws(model)),
      target_(std::move(target)),
      log_(std::move(log)),
      workers_(std::move(workers)),
      before_(resolve(model, log_, target_)),
      has_selection_(log_.selection(key_of(model.graph, model.typical), target_).has_value()) {
  if (target_.is_accelerator()) {
    count_cycles();
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  const Recipe untuned = completed({});
  built_.push_back({untuned, Library::build(model_, untuned, target_, workers_)});
  try {
    for (std::size_t set = 0; set < model.typical.size(); ++set) {
      input_sets_.push_back(sample_inputs(model, seed, set));
      default_seconds_ += built_.front().library.time(input_sets_.back()).front();
    }
  } catch (const InputError& error) {
    if (!model.given_inputs.empty() || error.problem().where.text() == "--worker" ||
        error.problem().where == Term::kWorker)
      throw;
    obstacle_ = error.what();
  }
  // This includes sending it to a worker.
  build_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() - default_seconds_;
}

void Contest::count_cycles() {
  std::vector<double> seconds(before_.workloads.size());
  parallel_for(seconds.size(), [&](std::size_t i) {
    const WorkloadUse& use = before_.workloads[i].use;
    const LayerSpace space(use.workload.layer, hardware_of(target_));
    seconds[i] = 1e-9 * static_cast<double>(use.count * space.statistics(space.default_schedule()).cycles);
  });
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    starting_point_.workload_seconds[before_.workloads[i].use.workload.id()] = seconds[i];
    default_seconds_ = starting_point_.seconds += seconds[i];
  }
}

Recipe Contest::completed(Recipe recipe) const {
  Recipe whole{.layout_policy = recipe.layout_policy};
  for (const WorkloadUse& use : list_workloads(model_, recipe.layout_policy, target_)) {
    auto given = recipe.schedules.extract(use.workload.id());
    whole.schedules[use.workload.id()] = given ? given.mapped() : Space(use.workload, target_).default_schedule();
  }
  return whole;
}

Library Contest::library_of(const Recipe& recipe) {
  const auto known = std::ranges::find_if(built_, [&](const Entry& entry) { return entry.recipe == recipe; });
  return (known != built_.end() ? *known
                                : built_.emplace_back(recipe, Library::build(model_, recipe, target_, workers_)))
      .library;
}

// Each kernel has passed its own check, but a network can magnify errors that are small in every layer.
Recipe Contest::within_accuracy(Recipe recipe) {
  const auto rounds_coarsely = [](const Schedule& s) {
    const Form* form = find_form(s.form);
    return form != nullptr && form->error.rounds_coarsely;
  };
  if (std::ranges::none_of(recipe.schedules | std::views::values, rounds_coarsely)) return recipe;
  const Library library = library_of(recipe);
  const bool stays_close = std::ranges::all_of(input_sets_, [&](const NamedArrays& inputs) {
    return std::ranges::equal(library.run(inputs), built_.front().library.run(inputs), is_close);
  });
  if (!stays_close) std::erase_if(recipe.schedules, [&](const auto& chosen) { return rounds_coarsely(chosen.second); });
  return completed(std::move(recipe));
}

// Drops repeated recipes, and gives a standing for each that remains.
std::vector<Standing> Contest::run_race(std::vector<Recipe>& recipes, double overtime) {
  remove_repeats(recipes);
  std::vector<Library> libraries;
  for (const Recipe& recipe : recipes) {
    stop_if_interrupted();
    libraries.push_back(library_of(recipe));
  }
  return race(libraries, input_sets_, race_seconds_, overtime);
}

// The best of several in one race has often just been lucky, so it has to show its gain again.
bool Contest::wins_twice(const std::vector<Recipe>& recipes, const std::vector<Standing>& standings,
                         std::size_t challenger, std::size_t holder) {
  const auto wins = [](const Standing& own, const Standing& other) { return own.seconds < kClearGain * other.seconds; };
  if (!wins(standings[challenger], standings[holder])) return false;
  std::vector<Recipe> rematch{recipes[holder], recipes[challenger]};
  const std::vector<Standing> again = run_race(rematch);
  return wins(again.back(), again.front());
}

bool Contest::log_settles_layouts() const {
  return has_selection_ || 2 * before_.count(Coverage::kTuned) > std::ssize(before_.workloads);
}

void Contest::choose_layouts(std::optional<double> budget) {
  if (target_.is_accelerator()) return;
  race_seconds_ = std::min(kRaceSeconds, budget.value_or(1e9) / 25);
  std::vector<Recipe> recipes{built_.front().recipe};
  const bool is_settled = log_settles_layouts();
  if (is_settled) {
    layout_policy_ = before_.recipe.layout_policy;
    recipes.push_back(completed({.layout_policy = layout_policy_}));
  } else if (!budget || *budget > 12 * build_seconds_) {
    for (const LayoutPolicy policy : kLayoutPolicies) recipes.push_back(completed({.layout_policy = policy}));
  }
  if (obstacle_) return;

  const std::vector<Standing> standings = run_race(recipes);
  std::size_t chosen = is_settled ? recipes.size() - 1 : winner_of(standings);
  // All the trials go to these layouts, so a lucky win would be dear.
  if (!is_settled && !wins_twice(recipes, standings, chosen, 0)) chosen = 0;
  layout_policy_ = recipes[chosen].layout_policy;
  default_seconds_ = standings.front().seconds;
  starting_point_ = standings[chosen];
  const auto lost = [&](const Entry& entry) { return !(entry.recipe == recipes[chosen]); };
  built_.erase(std::remove_if(built_.begin() + 1, built_.end(), lost), built_.end());
}

double Contest::seconds_to_select() const {
  if (target_.is_accelerator()) return 0;
  const double round = 3 * 2 * std::max(default_seconds_, 0.002);  // Three libraries, profiled and then timed.
  const int races = has_selection_ ? 3 : 2;
  return 3 * build_seconds_ + races * std::clamp(race_seconds_, 5 * round, 21 * round);
}

Recipe Contest::best_mix(std::vector<Recipe> recipes) {
  remove_repeats(recipes);
  if (recipes.size() == 1) return recipes.front();
  const std::vector<Standing> standings = run_race(recipes);
  Recipe mix = recipes.front();
  for (auto& [workload, schedule] : mix.schedules) {
    // Recipes that share a schedule pool their times.
    std::map<Schedule, std::pair<double, int>> totals;
    for (std::size_t i = 0; i < recipes.size(); ++i) {
      auto& [seconds, count] = totals[recipes[i].schedules.at(workload)];
      seconds += standings[i].seconds_in(workload);
      ++count;
    }
    double to_beat = kClearGain * totals[schedule].first / totals[schedule].second;
    for (const auto& [other, total] : totals) {
      if (total.first / total.second >= to_beat) continue;
      to_beat = total.first / total.second;
      schedule = other;
    }
  }
  return mix;
}

Selection Contest::select(const std::vector<Recipe>& finalists, double overtime,
                          const std::function<void(const std::string&)>& warn) {
  const Recipe previous = within_accuracy(completed(before_.recipe));
  std::vector<Recipe> ingredients;
  for (const Recipe& finalist : finalists) ingredients.push_back(completed(finalist));
  ingredients.push_back(completed({.layout_policy = layout_policy_}));
  if (previous.layout_policy == layout_policy_) ingredients.push_back(previous);

  std::vector<Recipe> recipes{built_.front().recipe, previous, within_accuracy(best_mix(std::move(ingredients)))};
  std::erase_if(built_, [&](const Entry& entry) {
    return std::ranges::none_of(recipes, [&](const Recipe& recipe) { return recipe == entry.recipe; });
  });
  std::vector<Standing> standings = run_race(recipes, overtime);
  // Other layouts have had no trials, so a lucky win would throw the whole run away.
  if (recipes[winner_of(standings)].layout_policy != layout_policy_) standings = run_race(recipes);
  const auto holder = static_cast<std::size_t>(
      std::ranges::find_if(recipes, [&](const Recipe& recipe) { return recipe == previous; }) - recipes.begin());
  std::size_t winner = winner_of(standings);
  if (const Margin margin(standings[winner], standings[holder]); margin.spread > kNoisySpread && !margin.is_sure) {
    warn(
        "this machine is too noisy to tell whether the new schedules are faster, so builds keep the earlier ones; "
        "run the command again with --trials 0 when it is quiet");
    winner = holder;
  }
  // Otherwise every further run could trade a proven build for one that is as good now, and slower on another day.
  const bool is_proven = has_selection_ && standings[holder].seconds <= standings.front().seconds;
  if (is_proven && !wins_twice(recipes, standings, winner, holder)) winner = holder;

  Selection selection{.graph = key_of(model_.graph, model_.typical),
                      .target = target_,
                      .model = model_.path.substr(model_.path.rfind('/') + 1),
                      .layout_policy = recipes[winner].layout_policy,
                      .default_nanoseconds = nanoseconds(standings.front().seconds),
                      .tuned_nanoseconds = nanoseconds(standings[winner].seconds),
                      .stamp = Stamp::now()};
  const Standing& untuned = selection.layout_policy == kLayoutPolicies.front() ? standings.front() : starting_point_;
  // The starting point is from an earlier race. The default build ran in both, which shows how the machine has drifted.
  const double drift = &untuned == &starting_point_ ? standings.front().seconds / default_seconds_ : 1;
  for (const WorkloadUse& use : list_workloads(model_, selection.layout_policy, target_)) {
    const std::string id = use.workload.id();
    selection.choices.push_back({.workload = key_of(use.workload),
                                 .schedule = recipes[winner].schedules.at(id),
                                 .default_nanoseconds = nanoseconds(drift * untuned.seconds_in(id)),
                                 .tuned_nanoseconds = nanoseconds(standings[winner].seconds_in(id))});
  }
  std::ranges::sort(selection.choices, {}, &Choice::workload);

  const std::optional<Selection> logged = log_.selection(selection.graph, target_);
  // The latest date wins, and another machine's clock may have been ahead of ours.
  if (logged && logged->stamp.date >= selection.stamp.date) selection.stamp.date = just_after(logged->stamp.date);
  const bool is_logged = logged && logged->stamp.generator == kCodeGeneratorVersion &&
                         std::ranges::equal(logged->choices, selection.choices, [](const Choice& a, const Choice& b) {
                           return a.workload == b.workload && a.schedule == b.schedule;
                         });
  if (!is_logged) log_.add(selection);
  return selection;
}

}  // namespace tilewright
