// The CPU's backend. It runs every task, as a JIT-compiled kernel, and its costs are measured times.
#pragma once

#include "compiler/backend.h"
#include "measure/compare/comparison.h"

namespace tilewright {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Model model, const Testbed& testbed, const CompilerOptions& options);

  std::vector<WorkloadUse> workloads(const Plan& plan) const override;
  std::optional<PlannedGraph> planned_graph(const Plan& plan) const override;
  std::shared_ptr<const SearchSpace> space(const Workload& workload) const override;
  std::unique_ptr<Evaluator> evaluator(const Workload& workload, bool has_run) const override;
  bool lends_schedules() const override { return true; }

  CompiledModel compile(const Plan& plan, const BuildOptions& options, Randomness randomness) const override;
  CostModel first_cost_model(const std::string& choice) const override;
  std::optional<Message> remark_on_limits(const Plan& plan) const override;
  void summarise_build(const Resolution& resolution, nlohmann::ordered_json& summary) const override;
  void summarise_tuning(const TuneResult& result, const Resolution& resolution,
                        nlohmann::ordered_json& summary) const override;

  // In budget.cpp.
  Trade choose_trade(const TuneObserver& observer) const override;
  Trade trade_to_build(const Log& log) const override;
  Trade confirm_trade(Trade trade, const Plan& schedules) const override;
  std::optional<Model> traded_model(const Trade& trade) const override;
  Library float32_library(const Log& log) const override;
  std::map<std::string, double> arithmetic_shares(const Resolution& resolution) const override;

  // As `compile`, into a library of several variants.
  void add_variant(const Plan& plan, const std::string& dump, ModelBuilder& library) const;

 private:
  Graph graph_to_compile(const Plan& plan, const std::string& dump, Randomness randomness) const;
  Graph run_passes(const Rewrites& rewrites, const std::string& dump = "") const;
  // Valid until it is asked for other rewrites.
  const Graph& graph_with(Rewrites rewrites) const;

  mutable std::pair<Rewrites, Graph> rewritten_;  // The latest that departed from the rules.
};

// For a model whose `accuracy_level` has let its products round their rows to bytes.
std::optional<Tolerance> rounded_rows_tolerance(const LibraryInfo& library, const Notes& on_note);

}  // namespace tilewright
