#include "compiler/cpu/outlook.h"

#include <algorithm>

#include "graph/patterns/stored_weights.h"
#include "ir/analysis.h"
#include "schedules/forms/forms.h"
#include "target/instructions.h"

namespace tilewright {
namespace {

// Of the ratio of the peaks. The rest goes to converting and scaling.
constexpr double kShareReached = 0.85;

double product_gain(std::int64_t factor_bytes, const CpuTarget& target) {
  for (const Instruction& row : all_instructions()) {
    if (bytes_of(row.dot.second) != factor_bytes || !row.takes_whole_bytes() || !row.runs_on(target)) continue;
    const std::int64_t ratio = row.dot.k * bytes_of(DType::kFloat32) / bytes_of(row.dot.sum);
    // Where floats are added for free and integers are not, the additions take some of the multipliers' turns.
    const bool adds_cost_more = !row.accumulates && InstructionSet(target).fuses_multiply_add;
    return kShareReached * static_cast<double>(ratio) * (adds_cost_more ? 0.75 : 1);
  }
  return 1;
}

// Of the workload's operations.
double share_of_products(const Workload& workload) {
  double operations = 0;
  for (const Stage& stage : workload.task->stages) {
    if (is_float_matrix_product(stage.body)) operations += 2 * workload.multiply_adds(stage);
  }
  return operations > 0 ? operations / workload.operations() : 0;
}

// Its transforms magnify rounding errors, so it is counted in 16 bits at the narrowest.
bool is_fast_convolution(const ResolvedWorkload& resolved) {
  const auto slides = [](const Stage& stage) {
    const auto has_own_window = [&](const Expr& load) {
      return has_window(load, reduction_axes(*reduction_in(stage.body)));
    };
    return is_float_matrix_product(stage.body) && std::ranges::any_of(collect(stage.body, Op::kLoad), has_own_window);
  };
  return find_form(resolved.schedule.form)->error.mixes_values &&
         std::ranges::any_of(resolved.use.workload.task->stages, slides);
}

}  // namespace

BudgetOutlook budget_outlook(const Resolution& resolution, const CpuTarget& target) {
  if (!resolution.selection) return {};
  const double gain16 = product_gain(2, target);
  const double gain8 = product_gain(1, target);
  const auto whole = static_cast<double>(resolution.selection->tuned_nanoseconds);
  double kernels = 0;
  double saved16 = 0;
  double saved8 = 0;
  for (const ResolvedWorkload& resolved : resolution.workloads) {
    const Choice* choice = resolution.selection->choice_for(resolved.use.workload);
    if (choice == nullptr) continue;
    const double products = static_cast<double>(choice->tuned_nanoseconds) * share_of_products(resolved.use.workload);
    kernels += static_cast<double>(choice->tuned_nanoseconds);
    // Of the templates, only that for packed weights has a narrow arithmetic, in bytes.
    if (find_form(resolved.schedule.form) == nullptr) {
      const Task& task = *resolved.use.workload.task;
      if (task.arithmetic->is_float32() && packed_product_in(task)) saved8 += products * (1 - 1 / gain8);
      continue;
    }
    saved16 += products * (1 - 1 / gain16);
    saved8 += products * (1 - 1 / (is_fast_convolution(resolved) ? gain16 : gain8));
  }
  const auto speed_up = [&](double saved) { return saved > 0 ? 1 / (1 - saved / std::max(whole, kernels)) : 1; };
  return {speed_up(saved16), gain8 > 1 ? speed_up(saved8) : 1};
}

}  // namespace tilewright
