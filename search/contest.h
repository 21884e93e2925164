// The decisions that only a whole model can settle: its layouts before the trials, and its selection after them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/resolve.h"
#include "search/race.h"

namespace tilewright {

class Contest {
 public:
  // Builds the default library. An accelerator has one layout and exact cycles, which count
  // as nanoseconds here, so nothing is built or raced for it.
  // The model runs on one of `workers`, or without those in this process.
  Contest(const Model& model, Target target, Log log, std::uint64_t seed, std::shared_ptr<Runner> workers);

  // Why the model does not run on its sample inputs. Then there can be no races.
  const std::optional<std::string>& obstacle() const { return obstacle_; }
  bool has_races() const { return !obstacle_ && !target_.is_accelerator(); }

  // Keeps the layouts that the log has tuned, and else races the policies' default builds. With a `budget` in seconds
  // that has no room for that, it keeps the default policy.
  void choose_layouts(std::optional<double> budget);
  LayoutPolicy layout_policy() const { return layout_policy_; }
  // Of the untuned model, and of the default schedules in the chosen layouts.
  double default_seconds() const { return default_seconds_; }
  const Standing& starting_point() const { return starting_point_; }

  // Roughly how long `select` will take.
  double seconds_to_select() const;

  // Takes each workload's schedule from whichever finalist runs it fastest inside the model. Races the result against
  // the default build and what the log gave before tuning, and logs the winner unless it is the selection already.
  // If that race is close, it may take `overtime` seconds more.
  Selection select(const std::vector<Recipe>& finalists, double overtime,
                   const std::function<void(const std::string&)>& warn);

 private:
  struct Entry {
    Recipe recipe;  // With a schedule for every workload.
    Library library;
  };

  void count_cycles();
  bool log_settles_layouts() const;
  Recipe completed(Recipe recipe) const;
  Library library_of(const Recipe& recipe);
  Recipe within_accuracy(Recipe recipe);
  std::vector<Standing> run_race(std::vector<Recipe>& recipes, double overtime = 0);
  bool wins_twice(const std::vector<Recipe>& recipes, const std::vector<Standing>& standings, std::size_t challenger,
                  std::size_t holder);
  Recipe best_mix(std::vector<Recipe> recipes);

  const Model model_;
  Target target_;
  Log log_;
  std::shared_ptr<Runner> workers_;
  Resolution before_;
  bool has_selection_;  // An earlier race has chosen this model's schedules.
  std::vector<NamedArrays> input_sets_;
  std::vector<Entry> built_;  // The default build comes first.
  double build_seconds_ = 0;
  double race_seconds_ = 0;
  std::optional<std::string> obstacle_;

  LayoutPolicy layout_policy_ = kLayoutPolicies.front();
  double default_seconds_ = 0;
  Standing starting_point_;
};

}  // namespace tilewright
