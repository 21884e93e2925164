#include "report/findings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/accelerator.h"
#include "cli/output.h"
#include "codegen/codegen.h"
#include "compiler/accelerated.h"
#include "measure/worker/timing.h"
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

void add_times(TaskFindings& task, const std::optional<Selection>& selection, const std::optional<Record>& best) {
  const WorkloadUse& use = task.resolved.use;
  if (const Choice* choice = selection ? selection->choice_for(key_of(use.workload)) : nullptr) {
    task.default_time = static_cast<double>(choice->default_nanoseconds) / 1e6;
    task.tuned_time = static_cast<double>(choice->tuned_nanoseconds) / 1e6;
  } else if (best && !best->nanoseconds.empty()) {
    task.tuned_time = use.count * undisturbed_time(best->nanoseconds) / 1e6;
    task.default_time = task.tuned_time / best->relative_time;
  }
}

void describe_kernels(Findings& findings, const Log& log) {
  const Target& target = findings.target;
  Target host = host_target(host_cpu_name());
  host.threads = std::min(host.threads, target.threads);
  if (host == target) findings.peaks = measure_peaks(target);

  const auto selection = findings.history.empty() ? std::nullopt : std::optional(findings.history.front());
  for (TaskFindings& task : findings.tasks) {
    const Workload& workload = task.resolved.use.workload;
    const Space space(workload, target);
    task.details = outline(space.lower(task.resolved.schedule));
    add_times(task, selection, log.best(key_of(workload), target));
    // One kernel timed twice differs by noise, which is no gain or loss.
    if (task.resolved.schedule == space.default_schedule()) task.default_time = task.tuned_time;
  }
}

void describe_layers(Findings& findings, const Recipe& recipe) {
  using Json = nlohmann::ordered_json;
  const Json layers = cycle_report(*findings.offload, recipe)["layers"];
  for (TaskFindings& task : findings.tasks) {
    const WorkloadUse& use = task.resolved.use;
    const Json& layer = *std::ranges::find(layers, use.workload.id(),
                                           [](const Json& row) { return row["workload"].get<std::string>(); });
    task.default_time = use.count * layer["cycles"]["default"].get<double>();
    task.tuned_time = use.count * layer["cycles"]["tuned"].get<double>();
    task.utilisation = layer["utilisation"];
    for (const auto& [key, title] : {std::pair{"busy", "Busy"}, {"stalls", "Execute unit stalled"}}) {
      task.details += concat(title, ", in cycles of one use:\n");
      for (const auto& [name, cycles] : layer[key].items()) {
        if (cycles > 0) task.details += concat("  ", name, ": ", cycles_text(cycles), "\n");
      }
    }
  }
}

}  // namespace

double TaskFindings::operations_per_second(double milliseconds) const {
  return milliseconds > 0 ? resolved.use.count * resolved.use.workload.operations() / milliseconds * 1e3 : 0;
}

Findings gather_findings(const Model& model, const Log& log, const Target& target, const std::string& nightly_state) {
  Findings findings{.model = model.path.substr(model.path.rfind('/') + 1),
                    .target = target,
                    .offload = model.offload,
                    .history = log.selection_history(key_of(model.graph, model.typical), target),
                    .nights = read_nights(nightly_state, model.path, target)};
  const Resolution resolution = resolve(model, log, target);
  for (const ResolvedWorkload& resolved : resolution.workloads)
    findings.tasks.push_back({resolved, log.records(key_of(resolved.use.workload), target)});
  model.offload ? describe_layers(findings, resolution.recipe) : describe_kernels(findings, log);
  std::ranges::stable_sort(findings.tasks, std::greater{}, &TaskFindings::tuned_time);
  return findings;
}

}  // namespace tilewright::report
