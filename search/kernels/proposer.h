// Decides which schedules of one workload to try next. It proposes a batch, hears the results, and never repeats
// itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <flat_set>
#include <optional>
#include <vector>

#include "cost_model/cost_model.h"
#include "graph/search_space.h"
#include "tilewright/tuning.h"

namespace tilewright {

struct Proposal {
  Schedule schedule;
  std::optional<double> predicted_time;  // In the unit of the observed times.
};

class Proposer {
 public:
  Proposer(std::shared_ptr<const SearchSpace> space, Strategy strategy, std::uint64_t seed);

  // `hints` are schedules that won elsewhere, the most promising first, and need not be legal here.
  // Gives fewer than `count` if the space is running out.
  std::vector<Proposal> propose(std::size_t count, const CostModel& model, const std::vector<Schedule>& hints = {});
  // The same, but from anywhere in the space, whatever has been observed.
  std::vector<Proposal> sample(std::size_t count, const CostModel& model);

  // Switches to local search: from now on the best schedule's neighbours are tried before anything else.
  void start_descent() { descends_ = true; }

  // `schedule` must be legal. A failed trial has no time.
  void observe(const Schedule& schedule, std::optional<double> time);

  // For training. Beyond a few hundred, slow ones are forgotten.
  std::vector<Example> examples();

  // The fastest observed, best first.
  std::vector<Schedule> leaders(std::size_t count) const;

 private:
  struct Individual {
    Schedule schedule;
    Features features;  // Empty until they are needed.
    float score = 0;
    std::optional<double> time;
  };
  using Population = std::vector<Individual>;

  bool is_new(const Schedule& schedule) const;
  void admit(Individual individual, Population& chosen);
  void add_features(Population& population) const;
  void rate(Population& population, const CostModel& model) const;
  Schedule offspring(const Population& parents, std::size_t among, Rng& rng) const;
  Population steps_from(const Schedule& schedule, const CostModel& model) const;
  Population chances_for_other_forms(const CostModel& model) const;
  void evolve(std::size_t count, const CostModel& model);
  std::vector<Proposal> with_predictions(Population chosen, const CostModel& model);

  std::shared_ptr<const SearchSpace> space_;
  Strategy strategy_;
  Rng rng_;
  bool descends_ = false;
  std::flat_set<std::uint64_t> seen_;  // Hashes of what was proposed or observed.
  Population observed_;                // Fastest first, failures last.
  Population unmeasured_;              // The best of the last evolution, by score.
};

}  // namespace tilewright
