// What a log knows about one model, gathered for the report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builder/resolve.h"
#include "cli/report/nights.h"
#include "measure/worker/peaks.h"

namespace tilewright::report {

struct TaskFindings {
  ResolvedWorkload resolved;
  std::vector<Record> records;  // Oldest first.
  std::string loop_nest;
  // For all its uses in one run: inside the model if it has been raced, and else alone. Zero if nothing is known.
  double default_ms = 0;
  double tuned_ms = 0;

  double operations_per_second(double milliseconds) const;
};

struct Findings {
  std::string model;
  Target target;
  std::optional<Peaks> peaks;       // If this machine is the target.
  std::vector<TaskFindings> tasks;  // The slowest first.
  std::vector<Selection> history;   // For these sizes and this target, newest first.
  std::vector<Night> nights;
};

Findings gather_findings(const Model& model, const Log& log, const Target& target, const std::string& nightly_state);

}  // namespace tilewright::report
