// What a tuning log holds: a record of each trial, and a selection from each whole-model race.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "database/keys.h"
#include "graph/rewrites/plan.h"
#include "support/failure.h"
#include "target/target.h"

namespace tilewright {

struct Stamp {
  std::string date;   // UTC, as "2026-01-31T23:59:59.123456Z", so that text order is time order.
  std::string tool;   // Tilewright's version.
  int generator = 0;  // kCodeGeneratorVersion. Times are compared only within one.

  static Stamp now();
};

// The date one microsecond later.
std::string just_after(const std::string& date);

struct Record {
  WorkloadKey workload;
  Likeness likeness;
  std::string label;  // For people, as "Conv+Relu 1x64x56x56".
  Target target;
  Schedule schedule;
  std::uint64_t fingerprint = 0;  // Of the kernel, or zero if the schedule gave none.
  Stamp stamp;

  std::optional<Failure> failure;     // A failed trial has no times.
  std::vector<std::int64_t> samples;  // Its cost in each of a few runs, in the target's unit.
  // The time as a share of the default schedule's, derived from runs side by side. Records are ranked by this alone,
  // because a machine's speed drifts.
  double relative_time = 0;
  std::optional<double> predicted_time;  // What the cost model expected `relative_time` to be.

  Cost median_cost() const;  // Zero without samples.
};

// How a schedule has done inside the model, over some races.
struct Showing {
  Schedule schedule;
  double relative_time = 1;  // As a share of the default schedule's.
  std::int64_t races = 0;
};

struct Choice {
  WorkloadKey workload;
  Schedule schedule;
  // All uses of the workload in one run of the model, with the default schedule and with this one.
  std::int64_t default_nanoseconds = 0;
  std::int64_t tuned_nanoseconds = 0;
  std::string own_site;           // As Workload's.
  std::vector<Showing> showings;  // For later tuning runs, so an export leaves them out.
};

// The plan that won a race of whole models.
struct Selection {
  GraphKey graph;
  Target target;
  std::string model;  // The file's name, for people.
  LayoutPolicy layout_policy = kLayoutPolicies.front();
  Rewrites rewrites;
  // One for every workload, also where it keeps the default schedule, in the order of their keys. A workload counts as
  // tuned only if it has a record too.
  std::vector<Choice> choices;
  std::int64_t default_nanoseconds = 0;
  std::int64_t tuned_nanoseconds = 0;
  Stamp stamp;

  // A run that departs from the default rewrites logs them before its trials, so that builds find those trials if it is
  // stopped early. Such a selection has no choices, and gives way to any that has.
  bool is_provisional() const { return choices.empty() && !rewrites.empty(); }
  // Null if there is none.
  const Choice* choice_for(const Workload& workload) const;
};

}  // namespace tilewright
