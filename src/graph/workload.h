// A workload is what gets tuned: a task, its operands' layouts, and typical values for its sizes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/layout.h"

namespace tilewright {

struct Workload {
  std::shared_ptr<const Task> task;
  std::string task_key;
  std::vector<Layout> layouts;      // The inputs', then the output's.
  std::vector<std::int64_t> sizes;  // They guide the schedule. The kernel is right at every size.
  bool may_mix = false;             // As RunTask's. It is the same for all of a model's workloads of one task.
  std::string own_site;             // As RunTask's.

  SizeValues size_values() const;
  std::string layouts_text() const;
  // Tells workloads apart: the task's key, the layouts, the sizes and any site of its own.
  std::string id() const;
  // The arithmetic of one run, with two operations for each multiply-add.
  double operations() const;
  // Of its matrix products and convolutions, or of one of its stages.
  double multiply_adds() const;
  double multiply_adds(const Stage& stage) const;
  // The operands' bytes, each counted once.
  double bytes() const;
  // Those two as float64 formulas of the task's sizes.
  Expr operations_formula() const;
  Expr bytes_formula() const;
};

// The workload of a RunTask step. `typical` needs a value for each of the graph's sizes that the step uses.
Workload workload_of(const Step& step, const std::vector<Layout>& layouts, const SizeValues& typical);

// As "1x64x56x56", which ends a workload's label.
std::string dims_text(const Dims& dims);

struct WorkloadUse {
  Workload workload;
  int count = 0;
  std::string label;            // For people, as "Conv+Relu 1x64x56x56".
  std::vector<Origin> origins;  // Of its first step.
};

// The graph's distinct workloads, in order of first use.
std::vector<WorkloadUse> list_workloads(const Graph& graph, const std::vector<Layout>& layouts,
                                        const SizeValues& typical);

}  // namespace tilewright
