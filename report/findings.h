// What a log knows about one model, gathered for the report.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accelerator/partition/offload.h"
#include "compiler/resolve.h"
#include "measure/worker/peaks.h"
#include "report/nights.h"

namespace tilewright::report {

struct TaskFindings {
  ResolvedWorkload resolved;
  std::vector<Record> records;  // Oldest first.
  std::string details;          // A kernel's loop nest, or where a layer's cycles go.
  // For all its uses in one run. An accelerator's are cycles. A CPU's are milliseconds inside the model if it has been
  // raced, and else alone, and zero if nothing is known.
  double default_time = 0;
  double tuned_time = 0;
  double utilisation = 0;  // Of an accelerator's array.

  double operations_per_second(double milliseconds) const;
};

struct Findings {
  std::string model;
  Target target;
  std::shared_ptr<const Offload> offload;  // If the target is an accelerator.
  std::optional<Peaks> peaks;              // If this machine is the target.
  std::vector<TaskFindings> tasks;         // The slowest first.
  std::vector<Selection> history;          // For these sizes and this target, newest first.
  std::vector<Night> nights;
};

Findings gather_findings(const Model& model, const Log& log, const Target& target, const std::string& nightly_state);

}  // namespace tilewright::report
