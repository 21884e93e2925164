#include "report/gather.h"

#include <algorithm>

#include "report/nights.h"
#include "support/hash.h"

namespace tilewright::report {
namespace {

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

std::vector<Trade> trades_of(Compilation& compilation) {
  const Backend& float32 = compilation.float32_backend();
  const GraphKey key = float32.graph_key();
  const std::optional<Trade>& own = compilation.trade();
  std::vector<Trade> trades = compilation.log().trades(key.structure);
  std::erase_if(trades, [&](const Trade& trade) {
    return trade.graph != key || trade.target != float32.target() || trade.weights != to_hex(float32.model().hash) ||
           (own && trade.budget == own->budget);
  });
  if (own) trades.insert(trades.begin(), *own);
  return trades;
}

}  // namespace

Findings gather_findings(Compilation& compilation, const std::string& nightly_state, const Wording& wording) {
  const Resolution& resolution = compilation.resolution();
  const Backend& backend = compilation.backend();
  const Target& target = backend.target();
  Findings findings{.model = backend.model_name(),
                    .target = target->describe(),
                    .nights = read_nights(nightly_state, backend.model().hash, target),
                    .trades = trades_of(compilation)};
  for (const Selection& selection : compilation.log().selection_history(backend.graph_key(), target))
    findings.selections.push_back({selection.stamp.date, selection.stamp.tool,
                                   std::string(name_of(selection.layout_policy)), milliseconds_of(selection)});
  for (const ResolvedWorkload& resolved : resolution.workloads)
    findings.tasks.push_back(task_findings(resolved, compilation.log(), target));
  for (const auto describe : {describe_kernels, describe_layers}) {
    if (describe(findings, compilation, wording)) break;
  }
  std::ranges::stable_sort(findings.tasks, std::greater{}, [](const TaskFindings& task) { return task.costs.tuned; });
  return findings;
}

}  // namespace tilewright::report
