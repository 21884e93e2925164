// The models of a nightly job, read from a TOML file.
#pragma once

#include <string>
#include <vector>

#include "cli/comparison.h"
#include "cli/options.h"

namespace tilewright {

struct SuiteModel {
  std::string name;
  SharedOptions options;                      // `db` is empty unless the suite names a log.
  std::vector<std::string> tuning_arguments;  // The same for `tune`, with the budget but without the log.
  bool tunes = true;                          // False for `trials = 0`.
  std::string exported_log;                   // See `assign_logs`. Empty if the log is that file itself.
  std::string test_data;
  Tolerance tolerance;
  double threshold_percent = 5;
  Seconds race_time{60};
};

// Paths in the file are relative to it. Throws InputError, with the line, for whatever is wrong with the file itself.
std::vector<SuiteModel> read_suite(const std::string& path);

}  // namespace tilewright
