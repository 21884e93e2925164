#include "search/kernels/proposer.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "runtime/os/parallel.h"
#include "support/hash.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostObserved = 256;
constexpr std::size_t kMeasuredParents = 8;
constexpr std::size_t kSurvivors = 48;
constexpr int kGenerations = 3;
// Candidates scored in each generation. Scoring more would take as long as compiling them.
constexpr std::size_t kOffspringPerTrial = 6;
constexpr std::size_t kHintsTried = 4;
constexpr int kChancesForForm = 4;
constexpr int kAttemptsPerTrial = 40;

// The model is wrong most where it has seen least, so some trials ignore it.
constexpr double kNeighbourShare = 0.2;
constexpr double kSampleShare = 0.08;

std::uint64_t hash_of(const Schedule& schedule) { return hash_text(to_text(schedule)); }

// A random position below `count`, with low ones more likely.
std::size_t pick_early(std::size_t count, Rng& rng) { return std::min(rng.below(count), rng.below(count)); }

}  // namespace

Proposer::Proposer(std::shared_ptr<const SearchSpace> space, Strategy strategy, std::uint64_t seed)
    : space_(std::move(space)), strategy_(strategy), rng_(seed) {}

bool Proposer::is_new(const Schedule& schedule) const { return !seen_.contains(hash_of(schedule)); }

void Proposer::admit(Individual individual, Population& chosen) {
  if (seen_.insert(hash_of(individual.schedule)).second && !space_->is_hopeless(individual.schedule))
    chosen.push_back(std::move(individual));
}

void Proposer::observe(const Schedule& schedule, std::optional<double> time) {
  seen_.insert(hash_of(schedule));
  const auto rank = [](const Individual& one) { return one.time.value_or(std::numeric_limits<double>::infinity()); };
  Individual individual{.schedule = schedule, .time = time};
  const auto place = std::ranges::upper_bound(observed_, rank(individual), {}, rank);
  observed_.insert(place, std::move(individual));
  if (observed_.size() > kMostObserved)
    observed_.erase(observed_.begin() + rng_.between(kMostObserved / 4, kMostObserved));
}

std::vector<Example> Proposer::examples() {
  add_features(observed_);
  std::vector<Example> examples;
  for (const Individual& individual : observed_) examples.push_back({individual.features, individual.time});
  return examples;
}

std::vector<Schedule> Proposer::leaders(std::size_t count) const {
  std::vector<Schedule> schedules;
  for (const Individual& individual : observed_) {
    if (individual.time && schedules.size() < count) schedules.push_back(individual.schedule);
  }
  return schedules;
}

void Proposer::add_features(Population& population) const {
  std::vector<Individual*> lacking;
  for (Individual& individual : population) {
    if (individual.features.empty()) lacking.push_back(&individual);
  }
  parallel_for(lacking.size(), [&](std::size_t i) { lacking[i]->features = space_->features(lacking[i]->schedule); });
}

void Proposer::rate(Population& population, const CostModel& model) const {
  add_features(population);
  std::vector<Features> features;
  for (const Individual& individual : population) features.push_back(individual.features);
  for (std::size_t i = 0; const float score : model.score(features)) population[i++].score = score;
}

Schedule Proposer::offspring(const Population& parents, std::size_t among, Rng& rng) const {
  if (parents.empty()) return space_->sample(rng);
  const auto parent = [&]() -> const Schedule& {
    return parents[pick_early(std::min(among, parents.size()), rng)].schedule;
  };
  const Schedule& first = parent();
  const Schedule child =
      parents.size() > 1 && rng.chance(0.15) ? space_->cross(first, parent(), rng) : space_->mutate(first, rng);
  return rng.chance(0.3) ? space_->mutate(child, rng) : child;
}

// The schedule's untried neighbours, best predicted first.
Proposer::Population Proposer::steps_from(const Schedule& schedule, const CostModel& model) const {
  Population steps;
  for (Schedule& neighbour : space_->neighbours(schedule)) {
    if (is_new(neighbour)) steps.push_back({std::move(neighbour)});
  }
  rate(steps, model);
  std::ranges::stable_sort(steps, std::greater{}, &Individual::score);
  return steps;
}

// Mutation never changes the form, so a form whose first trial was unlucky would never be tried again. This gives each
// of the other forms a few trials.
Proposer::Population Proposer::chances_for_other_forms(const CostModel& model) const {
  Population chances;
  for (Schedule& opening : space_->other_forms()) {
    auto kin = observed_ | std::views::filter([&](const Individual& one) { return one.schedule.form == opening.form; });
    if (is_new(opening)) {
      chances.push_back({std::move(opening)});
    } else if (!kin.empty() && std::ranges::distance(kin) < kChancesForForm) {
      chances.append_range(steps_from(kin.front().schedule, model) | std::views::take(1));
    }
  }
  return chances;
}

// The first generation comes from samples and from measured schedules, and later ones from what scored well.
void Proposer::evolve(std::size_t count, const CostModel& model) {
  std::erase_if(unmeasured_, [&](const Individual& individual) { return !is_new(individual.schedule); });
  std::set<Schedule> known;
  for (const Individual& individual : unmeasured_) known.insert(individual.schedule);

  for (int generation = 0; generation < kGenerations; ++generation) {
    std::vector<Schedule> children(count * kOffspringPerTrial);
    const std::uint64_t seed = rng_.next();
    parallel_for(children.size(), [&](std::size_t i) {
      Rng rng(seed + i);
      if (generation == 0) {
        children[i] = i % 2 == 0 ? space_->sample(rng) : offspring(observed_, kMeasuredParents, rng);
      } else {
        children[i] = i % 4 == 0 ? offspring(observed_, 2, rng) : offspring(unmeasured_, kSurvivors / 3, rng);
      }
    });
    for (Schedule& child : children) {
      if (is_new(child) && known.insert(child).second) unmeasured_.push_back({std::move(child)});
    }
    rate(unmeasured_, model);
    std::ranges::stable_sort(unmeasured_, std::greater{}, &Individual::score);
    // Schedules that the model cannot tell apart would fill a batch with near copies.
    unmeasured_.erase(std::ranges::unique(unmeasured_, {}, &Individual::score).begin(), unmeasured_.end());
    unmeasured_.resize(std::min(unmeasured_.size(), std::max(kSurvivors, count)));
  }
}

// The cost model only ranks, so a score becomes a time by quantile matching: if it beats the scores of K measured
// schedules, its predicted time beats K of their times.
std::vector<Proposal> Proposer::with_predictions(Population chosen, const CostModel& model) {
  const bool predicts = strategy_ == Strategy::kGuided && model.is_trained() && observed_.size() >= 4;
  if (predicts) {
    rate(chosen, model);
    rate(observed_, model);
  }
  std::vector<Proposal> proposals;
  for (Individual& individual : chosen) {
    Proposal& proposal = proposals.emplace_back(std::move(individual.schedule));
    if (!predicts) continue;
    const auto ahead =
        std::ranges::count_if(observed_, [&](const Individual& other) { return other.score > individual.score; });
    proposal.predicted_time = observed_[std::min(ahead, std::ssize(observed_) - 1)].time;
  }
  return proposals;
}

std::vector<Proposal> Proposer::sample(std::size_t count, const CostModel& model) {
  Population chosen;
  for (std::size_t attempt = 0; chosen.size() < count && attempt < count * kAttemptsPerTrial; ++attempt) {
    admit({space_->sample(rng_)}, chosen);
  }
  return with_predictions(std::move(chosen), model);
}

std::vector<Proposal> Proposer::propose(std::size_t count, const CostModel& model, const std::vector<Schedule>& hints) {
  if (strategy_ == Strategy::kRandom) return sample(count, model);

  Population chosen;
  for (Individual& chance : chances_for_other_forms(model) | std::views::take(count)) admit(std::move(chance), chosen);
  std::size_t legal = 0;
  for (const Schedule& hint : hints) {
    if (legal == kHintsTried || 2 * chosen.size() >= count) break;
    if (space_->objection(hint)) continue;
    ++legal;
    admit({hint}, chosen);
  }
  const std::size_t steps = std::min(descends_ ? count : count / 4, count - chosen.size());
  for (const Schedule& best : leaders(1)) {
    for (Individual& step : steps_from(best, model) | std::views::take(steps)) admit(std::move(step), chosen);
  }
  if (model.is_trained() && chosen.size() < count) evolve(count, model);

  auto next_best = unmeasured_.begin();
  for (std::size_t attempt = 0; chosen.size() < count && attempt < count * kAttemptsPerTrial; ++attempt) {
    const double lot = rng_.uniform();
    const bool has_best = next_best != unmeasured_.end();
    if (lot < (has_best ? kSampleShare : 0.5)) {
      admit({space_->sample(rng_)}, chosen);
    } else if (!has_best || lot < kSampleShare + kNeighbourShare) {
      admit({offspring(observed_, 1, rng_)}, chosen);
    } else {
      admit(*next_best++, chosen);
    }
  }
  return with_predictions(std::move(chosen), model);
}

}  // namespace tilewright
