// The names under which a log files workloads and models. Logs store them, so they may never change.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/workload.h"

namespace tilewright {

struct WorkloadKey {
  std::string task;
  std::string layouts;
  std::vector<std::int64_t> sizes;

  auto operator<=>(const WorkloadKey&) const = default;
};

WorkloadKey key_of(const Workload& workload);

// What a log needs in order to tell which workloads are alike, since it does not hold the tasks themselves.
struct Likeness {
  std::string family;                 // Shared by tasks with the same pattern of reductions, whatever their epilogue.
  std::vector<std::int64_t> extents;  // Of those reductions' loops. One family's lists have one length.

  bool operator==(const Likeness&) const = default;
};

Likeness likeness_of(const Workload& workload);

// Neither part depends on names, weights or the order of the nodes.
struct GraphKey {
  std::string structure;  // The tasks and their counts.
  std::string sizes;      // The sizes at which they are tuned.

  auto operator<=>(const GraphKey&) const = default;
};

// `graph` is optimised by the rules alone, whatever plan is filed under its key. `typical` has one entry for each set
// of sizes that is tuned.
GraphKey key_of(const Graph& graph, const std::vector<SizeValues>& typical);

}  // namespace tilewright
