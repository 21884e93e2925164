// What races of the whole model have shown about each workload's schedules. A gain of 1% in one kernel is lost in the
// noise of any one race, but shows in the mean of several, from this run and from earlier ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "database/record.h"

namespace tilewright {

class Evidence {
 public:
  using Times = std::map<std::string, double>;  // Inside the model, by Workload::id().

  void recall(const std::string& workload, std::vector<Showing> showings) { showings_[workload] = std::move(showings); }
  // From one race, in which `defaults` ran the same graph with default schedules. Both plans are complete.
  void add(const Plan& plan, const Times& times, const Plan& defaults, const Times& default_times);

  // The schedules that have raced, the most promising first. One race counts for less than several.
  std::vector<Schedule> ranking(const std::string& workload) const;
  // The share of the default's time that a schedule takes. 1 for one that has not raced.
  double relative_time(const std::string& workload, const Schedule& schedule) const;
  // Those that are worth keeping for a later run.
  std::vector<Showing> best_showings(const std::string& workload) const;

 private:
  std::vector<Showing> ranked(const std::string& workload) const;

  std::map<std::string, std::vector<Showing>> showings_;
};

}  // namespace tilewright
