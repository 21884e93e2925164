// The decisions that only a whole model can settle: its graph before the trials, and its selection after them.
#pragma once

#include <map>

#include "database/log.h"
#include "search/tunable.h"
#include "tilewright/tuning.h"

namespace tilewright {

// Costs are of one run, in the target's unit.
struct StartingPoint {
  Plan plan;                                     // The graph whose tasks get the trials, with default schedules.
  double cost = 0;                               // Of that plan.
  std::map<std::string, double> workload_costs;  // By Workload::id(), for all uses.
  double untuned_cost = 0;                       // Of the rules' own plan.
  std::optional<Message> obstacle;  // Why the model does not run on its sample inputs. Then it has no costs.
};

class PlanSearch {
 public:
  virtual ~PlanSearch() = default;

  virtual StartingPoint start() = 0;
  // How many of each workload's best schedules `finish` can try.
  virtual std::size_t finalists_wanted() const { return 1; }
  // Roughly how long `finish` will take.
  virtual double seconds_to_finish() const = 0;
  // Makes the best plan of the finalists' schedules, and logs it. If that is close, it may take `overtime` more.
  // Gives nothing if each task's best record is all that a build needs.
  virtual std::optional<Selection> finish(const std::vector<Plan>& finalists, Seconds overtime,
                                          const TuneObserver& observer) = 0;
};

// Measured times do not add up, since kernels share caches. So this one races whole builds.
std::unique_ptr<PlanSearch> raced_plans(const Tunable& model, const Log& log, const TuneOptions& options);
// Exact costs do add up, and so do the times of tasks that take turns with a device. Those are not known before the
// trials, so their starting point has no costs.
std::unique_ptr<PlanSearch> summed_plans(const Tunable& model);

}  // namespace tilewright
