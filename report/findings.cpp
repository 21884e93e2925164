#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/accelerator.h"
#include "cli/output.h"
#include "cli/subject.h"
#include "codegen/codegen.h"
#include "compiler/accelerated.h"
#include "measure/worker/peaks.h"
#include "measure/worker/timing.h"
#include "report/gather.h"
#include "report/nights.h"
#include "schedules/space/space.h"
#include "support/text.h"
#include "target/targets.h"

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

template <typename Raced>
Costs milliseconds_of(const Raced& raced) {
  return {static_cast<double>(raced.default_nanoseconds) / 1e6, static_cast<double>(raced.tuned_nanoseconds) / 1e6};
}

// Inside the model if it has been raced, and otherwise alone.
Costs kernel_costs(const WorkloadUse& use, const std::vector<Selection>& history, const std::optional<Record>& best) {
  if (const Choice* choice = history.empty() ? nullptr : history.front().choice_for(key_of(use.workload)))
    return milliseconds_of(*choice);
  if (!best || best->nanoseconds.empty()) return {};
  const double tuned = use.count * undisturbed_time(best->nanoseconds) / 1e6;
  return {tuned / best->relative_time, tuned};
}

void describe_kernels(Findings& findings, const Resolution& resolution, const std::vector<Selection>& history,
                      const Log& log, const Target& target) {
  const bool has_trials = std::ranges::any_of(findings.tasks, [](const auto& task) { return !task.trials.empty(); });
  findings.unit = "ms";
  findings.cost_remark = !history.empty() ? "Latencies are from a race of the whole model."
                         : has_trials
                             ? "No race of the whole model is logged, so latencies are sums over the tuned kernels."
                             : "The log has no trials of this model on this target.";
  findings.night_remark = "A slow night slows the baseline too, which is raced beside it.";
  findings.progress_title = "kernels timed alone";
  findings.efficiency_title = "GFLOP/s";
  Target host = host_target(host_cpu_name());
  host.threads = std::min(host.threads, target.threads);
  if (host == target) {
    const Peaks peaks = measure_peaks(target);
    findings.roof = Roof{peaks.operations_per_second / 1e9, peaks.bytes_per_second.rbegin()->second / 1e9};
  }

  for (auto&& [task, resolved] : std::views::zip(findings.tasks, resolution.workloads)) {
    const Workload& workload = resolved.use.workload;
    const Space space(workload, target);
    task.details =
        concat("Layouts: ", workload.layouts_text(), "\n", task.details, outline(space.lower(resolved.schedule)));
    task.costs = kernel_costs(resolved.use, history, log.best(key_of(workload), target));
    // One kernel timed twice differs by noise, which is no gain or loss.
    if (resolved.schedule == space.default_schedule()) task.costs.by_default = task.costs.tuned;
    const auto gflops = [&](double ms) { return ms > 0 ? resolved.use.count * workload.operations() / ms / 1e6 : 0; };
    task.efficiency = task.costs.tuned > 0 ? fixed(gflops(task.costs.tuned), 1) : "–";
    if (gflops(task.costs.tuned) > 0)
      task.throughput = {workload.operations() / workload.bytes(), gflops(task.costs.by_default),
                         gflops(task.costs.tuned)};
  }
}

void describe_layers(Findings& findings, const Resolution& resolution, const Offload& offload) {
  findings.unit = "cycles";
  findings.is_counted = true;
  findings.cost_remark = "Times are emulated cycles, and leave out the CPU's part.";
  findings.night_remark = "Cycles are exact, so any change is real.";
  findings.progress_title = "layers";
  findings.efficiency_title = "Utilisation";
  findings.partition_remark = partition_text(offload) + ".";
  for (const auto& [origin, device, region, macs, reason, fix] : offload.verdicts) {
    if (device == Device::kNone) continue;
    findings.partition.push_back({origin.node, origin.op_type,
                                  device == Device::kCpu ? "CPU" : concat("region ", region),
                                  cycles_text(std::llround(macs)), reason + (fix.empty() ? "" : "; fix: " + fix)});
  }

  using Json = nlohmann::ordered_json;
  const Json layers = cycle_report(offload, resolution.recipe)["layers"];
  for (auto&& [task, resolved] : std::views::zip(findings.tasks, resolution.workloads)) {
    const WorkloadUse& use = resolved.use;
    const Json& layer = *std::ranges::find(layers, use.workload.id(),
                                           [](const Json& row) { return row["workload"].get<std::string>(); });
    task.costs = {use.count * layer["cycles"]["default"].get<double>(),
                  use.count * layer["cycles"]["tuned"].get<double>()};
    task.efficiency = fixed(100 * layer["utilisation"].get<double>(), 1) + "%";
    for (const auto& [key, title] : {std::pair{"busy", "Busy"}, {"stalls", "Execute unit stalled"}}) {
      task.details += concat(title, ", in cycles of one use:\n");
      for (const auto& [name, cycles] : layer[key].items()) {
        if (cycles > 0) task.details += concat("  ", name, ": ", cycles_text(cycles), "\n");
      }
    }
  }
}

TaskFindings task_findings(const ResolvedWorkload& resolved, const Log& log, const Target& target) {
  const auto& [use, coverage, schedule, reason] = resolved;
  TaskFindings task{.label = use.label,
                    .node = use.origins.empty() ? "" : use.origins.front().node,
                    .details = concat("Schedule: ", to_text(schedule), "\nSource: ", reason, "\n\n"),
                    .coverage = std::string(name_of(coverage)),
                    .is_tuned = coverage == Coverage::kTuned,
                    .uses = use.count};
  for (const Record& record : log.records(key_of(use.workload), target))
    task.trials.push_back(
        {record.stamp.date, to_text(record.schedule), record.failure, record.relative_time, record.predicted_time});
  return task;
}

}  // namespace

Findings gather_findings(const Model& model, const Log& log, const Target& target, const std::string& nightly_state) {
  Findings findings{.model = model.path.substr(model.path.rfind('/') + 1),
                    .target = describe(target),
                    .nights = read_nights(nightly_state, model.path, target)};
  const std::vector<Selection> history = log.selection_history(key_of(model.graph, model.typical), target);
  for (const Selection& selection : history)
    findings.selections.push_back({selection.stamp.date, selection.stamp.tool,
                                   std::string(name_of(selection.layout_policy)), milliseconds_of(selection)});
  const Resolution resolution = resolve(model, log, target);
  for (const ResolvedWorkload& resolved : resolution.workloads)
    findings.tasks.push_back(task_findings(resolved, log, target));
  model.offload ? describe_layers(findings, resolution, *model.offload)
                : describe_kernels(findings, resolution, history, log, target);
  std::ranges::stable_sort(findings.tasks, std::greater{}, [](const TaskFindings& task) { return task.costs.tuned; });
  return findings;
}

}  // namespace tilewright::report
