// A CPU's part of the report: times, rates and loop nests.
#include <algorithm>
#include <ranges>

#include "link/kernel_arithmetics.h"
#include "measure/worker/timing.h"
#include "report/gather.h"
#include "schedules/space/space.h"
#include "support/format.h"
#include "target/cpu.h"

namespace tilewright::report {
namespace {

std::string shortened(const Expr& expr) {
  constexpr std::size_t kLongest = 60;
  const std::string text = concat(expr);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

// Loops and branches in full. An unrolled tile has hundreds of other statements, so those are counted.
std::string outline(const Statements& statements, const std::string& indent) {
  std::string text;
  std::int64_t assignments = 0;
  std::int64_t stores = 0;
  std::int64_t prefetches = 0;
  const auto end_straight_run = [&] {
    std::vector<std::string> counts;
    if (assignments > 0) counts.push_back(count_of(assignments, "assignment"));
    if (stores > 0) counts.push_back(count_of(stores, "store"));
    if (prefetches > 0) counts.push_back(count_of(prefetches, "prefetch hint"));
    if (!counts.empty()) text += concat(indent, join(counts, ", "), "\n");
    assignments = stores = prefetches = 0;
  };
  for (const Statement& statement : statements) {
    if (const auto* loop = std::get_if<For>(&statement)) {
      end_straight_run();
      text += concat(indent, "for ", loop->axis, " in ", shortened(loop->begin), " .. ", shortened(loop->end), ":\n",
                     outline(loop->body, indent + "  "));
    } else if (const auto* branch = std::get_if<If>(&statement)) {
      end_straight_run();
      text += concat(indent, "if ", shortened(branch->condition), ":\n", outline(branch->then, indent + "  "));
      if (!branch->otherwise.empty()) text += concat(indent, "else:\n", outline(branch->otherwise, indent + "  "));
    } else {
      ++(std::holds_alternative<Assign>(statement)  ? assignments
         : std::holds_alternative<Store>(statement) ? stores
                                                    : prefetches);
    }
  }
  end_straight_run();
  return text;
}

std::string outline(const Kernel& kernel) {
  std::string text;
  for (const Phase& phase : kernel.run) {
    text += concat("parallel for ", phase.item, " in 0 .. ", shortened(phase.item_count()), ":\n",
                   outline(phase.body, "  "));
  }
  return text;
}

// Inside the model if it has been raced, and otherwise alone.
Costs kernel_costs(const WorkloadUse& use, const std::optional<Selection>& selection,
                   const std::optional<Record>& best) {
  if (const Choice* choice = selection ? selection->choice_for(use.workload) : nullptr) return milliseconds_of(*choice);
  if (!best || best->samples.empty()) return {};
  const double tuned = use.count * undisturbed_time(best->samples) / 1e6;
  return {tuned / best->relative_time, tuned};
}

Roof measure_roof(const Resolution& resolution, const CpuTarget& target) {
  std::set<std::string> factors;
  for (const ResolvedWorkload& resolved : resolution.workloads)
    factors.insert(factors_of(arithmetic_of(*resolved.use.workload.task)));
  const Peaks peaks = measure_peaks(target, factors);
  Roof roof{.gigabytes_per_second = peaks.bytes_per_second.rbegin()->second / 1e9};
  for (const auto& [kind, operations] : peaks.operations_per_second) roof.gflops[kind] = operations / 1e9;
  return roof;
}

}  // namespace

bool describe_kernels(Findings& findings, Compilation& compilation, const Wording& /*wording*/) {
  const Testbed& testbed = compilation.testbed();
  if (cpu_of(testbed.target()) == nullptr) return false;
  const CpuTarget& target = testbed.cpu();
  const Log& log = compilation.log();
  const Resolution& resolution = compilation.resolution();
  std::optional<Selection> selection = log.selection(compilation.backend().graph_key(), target);
  if (selection && selection->is_provisional()) selection.reset();
  const bool has_trials = std::ranges::any_of(findings.tasks, [](const auto& task) { return !task.trials.empty(); });
  findings.unit = "ms";
  findings.cost_remark = selection ? "Latencies are from a race of the whole model."
                         : has_trials
                             ? "No race of the whole model is logged, so latencies are sums over the tuned kernels."
                             : "The log has no trials of this model on this target.";
  findings.night_remark = "A slow night slows the baseline too, which is raced beside it.";
  findings.progress_title = "kernels timed alone";
  findings.efficiency_title = "GFLOP/s";
  CpuTarget host = target_of(testbed.machine());
  host.threads = std::min(host.threads, target.threads);
  if (host == target) findings.roof = measure_roof(resolution, target);

  for (auto&& [task, resolved] : std::views::zip(findings.tasks, resolution.workloads)) {
    const Workload& workload = resolved.use.workload;
    const Space space(workload, target);
    const Arithmetic& arithmetic = arithmetic_of(*workload.task);
    if (!arithmetic.is_float32()) task.label += concat(" in ", arithmetic.name);
    task.details =
        concat("Layouts: ", workload.layouts_text(), "\n", task.details, outline(space.lower(resolved.schedule)));
    task.costs = kernel_costs(resolved.use, selection, log.best(key_of(workload), target));
    // One kernel timed twice differs by noise, which is no gain or loss.
    if (resolved.schedule == space.default_schedule()) task.costs.by_default = task.costs.tuned;
    const auto gflops = [&](double ms) { return ms > 0 ? resolved.use.count * workload.operations() / ms / 1e6 : 0; };
    task.efficiency = task.costs.tuned > 0 ? fixed(gflops(task.costs.tuned), 1) : "–";
    if (gflops(task.costs.tuned) > 0)
      task.throughput = {workload.operations() / workload.bytes(), gflops(task.costs.by_default),
                         gflops(task.costs.tuned), factors_of(arithmetic)};
  }
  return true;
}

}  // namespace tilewright::report
