// The workloads of a log, in memory, for finding those that are like a given one.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "database/log.h"

namespace tilewright {

class Catalogue {
 public:
  struct Match {
    const WorkloadKey* workload = nullptr;
    const Target* target = nullptr;

    bool operator==(const Match& other) const { return *workload == *other.workload && target == other.target; }
  };

  // A workload may be added more than once.
  void add(WorkloadKey workload, const Likeness& likeness, const Target& target);

  // Nearest first, in an order that does not depend on that of adding. They are valid until the next `add`.
  std::vector<Match> near(const Workload& workload, const Target& target, Reach reach) const;

 private:
  struct Entry {
    WorkloadKey workload;
    std::vector<double> log_extents;
    std::size_t target = 0;
  };

  std::vector<Target> targets_;
  std::map<std::string, std::vector<Entry>> families_;
};

}  // namespace tilewright
