// A model's results in the history that `tune regress` keeps.
#pragma once

#include <string>
#include <vector>

#include "target/target.h"

namespace tilewright::report {

struct Night {
  std::string date;
  std::string verdict;  // Empty if there was no race.
  bool passed = false;
  // Milliseconds, or an accelerator's cycles. Zero if unknown.
  double time = 0;
  double baseline_time = 0;
};

// Oldest first, under each name that this model file has had in a suite. A missing folder has none.
std::vector<Night> read_nights(const std::string& state, const std::string& model_path, const Target& target);

}  // namespace tilewright::report
