// What a partition leaves to the CPU beside the accelerator, conversions included, as a search sees it. Its records are
// filed under that CPU's target. Its kernels are timed one by one, so tuning needs neither scales nor a device.
#pragma once

#include "compiler/backend.h"

namespace tilewright {

class HostPart final : public Tunable {
 public:
  // `graph` has regions in place of the offloaded nodes, and has been optimised. `whole` must outlive this.
  HostPart(const Backend& whole, const Graph& graph, const CpuTarget& cpu, std::uint64_t seed);

  const Target& target() const override { return target_; }
  std::string model_name() const override { return whole_.model_name(); }
  GraphKey graph_key() const override { return graph_key_; }
  std::vector<WorkloadUse> workloads(const Plan& /*plan*/) const override { return uses_; }
  std::shared_ptr<const SearchSpace> space(const Workload& workload) const override;
  std::unique_ptr<Evaluator> evaluator(const Workload& workload, bool has_run) const override;
  bool lends_schedules() const override { return true; }
  bool races_builds() const override { return false; }
  Library build_to_compare(const Plan& plan) const override { return whole_.build_to_compare(plan); }
  SampleInputs sample_inputs() const override { return whole_.sample_inputs(); }

 private:
  const Backend& whole_;
  CpuTarget cpu_;
  Target target_;
  std::uint64_t seed_;
  GraphKey graph_key_;
  std::vector<WorkloadUse> uses_;
  std::map<std::string, Workload> originals_;  // By the ids of `uses_`.
};

// The schedules that `plan` has for a HostPart's workloads, as a plan with which to compile `graph`.
Plan host_plan(const Plan& plan, const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& cpu);

}  // namespace tilewright
