// Races builds of the whole model in alternating rounds. This, and no sum of kernel times, decides what is selected.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "compiler/library.h"

namespace tilewright {

struct Standing {
  // The first library's median, times the median of this one's ratios to it in the same round.
  double seconds = 0;
  std::map<std::string, double> workload_seconds;  // By Workload::id(), for all uses in one run.

  std::vector<double> rounds;  // Its time in each, until it dropped out.

  double seconds_in(const std::string& workload) const;
};

// One run is a call with each of the input sets. The race takes about `seconds` at most, but always a few rounds, and
// after those a library that is far behind drops out. While the leader's lead could be chance, the race goes on for up
// to `overtime` seconds more. Gives a standing for each library.
std::vector<Standing> race(const std::vector<Library>& libraries, const std::vector<NamedArrays>& input_sets,
                           double seconds, double overtime = 0);

// How two libraries compared, round by round.
struct Margin {
  Margin(const Standing& challenger, const Standing& holder);

  bool is_sure = false;  // The challenger won more rounds than chance would give it, by two standard deviations.
  double spread = 0;     // The upper quartile of the ratios of their times, over the lower.
};

// The position of the fastest, or of the first among equals.
std::size_t winner_of(const std::vector<Standing>& standings);

}  // namespace tilewright
