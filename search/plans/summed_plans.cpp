#include "runtime/os/parallel.h"
#include "search/plans/plan_search.h"

namespace tilewright {
namespace {

class SummedPlans final : public PlanSearch {
 public:
  explicit SummedPlans(const Tunable& model) : model_(model) {}

  StartingPoint start() override {
    StartingPoint point;
    if (!model_.target()->has_exact_costs()) return point;
    const std::vector<WorkloadUse> uses = model_.workloads(point.plan);
    std::vector<double> costs(uses.size());
    parallel_for(uses.size(), [&](std::size_t i) {
      const Workload& workload = uses[i].workload;
      costs[i] = uses[i].count * model_.exact_cost(workload, model_.space(workload)->default_schedule());
    });
    for (std::size_t i = 0; i < uses.size(); ++i) point.cost += point.workload_costs[uses[i].workload.id()] = costs[i];
    point.untuned_cost = point.cost;
    return point;
  }

  double seconds_to_finish() const override { return 0; }

  std::optional<Selection> finish(const std::vector<Plan>& /*finalists*/, Seconds /*overtime*/,
                                  const TuneObserver& /*observer*/) override {
    return std::nullopt;
  }

 private:
  const Tunable& model_;
};

}  // namespace

std::unique_ptr<PlanSearch> summed_plans(const Tunable& model) { return std::make_unique<SummedPlans>(model); }

}  // namespace tilewright
