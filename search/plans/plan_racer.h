// Builds a model under several plans, and races the builds on its sample inputs.
#pragma once

#include <map>

#include "measure/race/race.h"
#include "search/tunable.h"

namespace tilewright {

// Plans that give the same workloads the same schedules are the same build. Both must be complete.
bool is_same_build(const Plan& a, const Plan& b);
bool has_same_graph(const Plan& a, const Plan& b);

// By Workload::id(), for all uses in one run.
std::map<std::string, double> workload_nanoseconds(const RaceTimes& times);

// The least difference between two builds that a race tries to settle.
inline constexpr double kLeastGainPercent = 2;

class PlanRacer {
 public:
  // Builds and runs the untuned model. Races are shortened to fit `budget`, which is the whole tuning run's.
  PlanRacer(const Tunable& model, std::optional<Seconds> budget);

  const Plan& untuned() const { return untuned_; }
  // Why the model does not run on its sample inputs. Then nothing can race.
  const std::optional<Message>& obstacle() const { return obstacle_; }
  double build_seconds() const { return build_seconds_; }
  // Of a race for the kernels' times.
  double race_seconds(int builds) const;

  // With a schedule for every workload, and for no other.
  Plan completed(Plan plan) const;
  // The plan, without its coarsely rounding schedules if those move an output too far from the untuned build's.
  Plan within_accuracy(const Plan& plan);

  // These give the times of each plan, which must be complete. Equal builds run once. The first takes just enough
  // rounds to time the kernels, and the second goes on until it is clear which build is the fastest.
  std::vector<RaceTimes> time_kernels(const std::vector<Plan>& plans);
  std::vector<RaceTimes> settle(const std::vector<Plan>& plans, Seconds overtime = {});

  // Frees the other builds, each of which holds all the weights. The untuned one stays.
  void keep_builds_of(const std::vector<Plan>& plans);

 private:
  struct Build {
    Plan plan;
    Library library;
  };

  Library library_of(const Plan& plan);
  std::vector<RaceTimes> run_race(const std::vector<Plan>& plans, RaceOptions options);
  double turn_seconds() const;

  const Tunable& model_;
  Plan untuned_;
  std::vector<Build> builds_;
  std::vector<NamedArrays> input_sets_;
  std::optional<Message> obstacle_;
  double build_seconds_ = 0;
  double run_seconds_ = 0;
  std::size_t least_rounds_ = TimeRatio::kLeastRounds;
  Seconds longest_race_;
};

}  // namespace tilewright
