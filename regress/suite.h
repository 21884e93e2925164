// The models of a nightly job, read from a TOML file.
#pragma once

#include <string>
#include <vector>

#include "support/budget.h"
#include "tilewright/compiler.h"

namespace tilewright {

struct SuiteModel {
  std::string name;
  std::string path;
  CompilerOptions options;  // `log` is empty unless the suite names one.
  BudgetOptions budget;     // As the keys spell `options.budget`.
  TuneOptions tuning;       // No trials means no tuning.
  VerifyOptions verify;
  std::string exported_log;  // See `assign_logs`. Empty if the log is that file itself.
  double threshold_percent = 5;
  Seconds race_time{60};
};

// Paths in the file are relative to it. Throws InputError, with the line, for whatever is wrong with the file itself.
std::vector<SuiteModel> read_suite(const std::string& path);

}  // namespace tilewright
