// What a log knows about one model, as plain data for the report. A cost of zero is unknown.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "database/trade.h"
#include "support/failure.h"
#include "support/table.h"

namespace tilewright::report {

struct Costs {
  double by_default = 0;
  double tuned = 0;
};

struct Trial {
  std::string date;
  std::string schedule;
  std::optional<Failure> failure;
  double relative_cost = 0;  // The default schedule's is 1.
  std::optional<double> predicted_cost;
};

struct Throughput {
  double operations_per_byte = 0;
  double default_gflops = 0;
  double tuned_gflops = 0;
  std::string factors;  // Says which roof is its own.
};

struct TaskFindings {
  std::string label;
  std::string node;     // The first that uses it.
  std::string details;  // Shown when its row is opened.
  std::string coverage;
  bool is_tuned = false;
  std::int64_t uses = 0;
  Costs costs;                           // Of all its uses in one run.
  std::string efficiency;                // Under `Findings::efficiency_title`.
  std::optional<Throughput> throughput;  // Puts it on the roofline.
  std::vector<Trial> trials;             // Oldest first.
};

struct LoggedSelection {
  std::string date;
  std::string tool;
  std::string layouts;
  Costs costs;  // Of the whole model.
};

struct Night {
  std::string date;
  std::string verdict;  // Empty if there was no race.
  bool passed = false;
  double cost = 0;
  double baseline_cost = 0;
};

struct Roof {
  std::map<std::string, double> gflops;  // By the kind of factors.
  double gigabytes_per_second = 0;
};

struct Findings {
  std::string model;
  std::string target;
  std::string unit;            // Of every cost.
  bool is_counted = false;     // Costs are whole numbers. Otherwise they are milliseconds.
  std::string cost_remark;     // Where the costs come from.
  std::string night_remark;    // How to read a change between nights.
  std::string progress_title;  // What the curve of best costs sums.
  std::string efficiency_title;
  std::optional<Costs> overlapped;          // Of the whole model, if its tasks overlap.
  std::vector<TaskFindings> tasks;          // The slowest first.
  std::vector<LoggedSelection> selections;  // Newest first.
  std::vector<Night> nights;                // Oldest first.
  std::optional<Roof> roof;
  std::vector<Trade> trades;  // Of these weights. The first is shown in full: the budget's, or else the newest.
  std::string partition_remark;
  std::vector<Row> partition;  // Node, operator, device, multiply-adds and reason. Empty if there is one device.
};

}  // namespace tilewright::report
