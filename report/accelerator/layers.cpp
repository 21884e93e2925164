// An accelerator's part of the report: the partition, and where each layer's cycles go.
#include <cmath>
#include <ranges>

#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/cycles.h"
#include "report/gather.h"
#include "support/format.h"

namespace tilewright::report {

bool describe_layers(Findings& findings, Compilation& compilation, const Wording& wording) {
  const AcceleratorBackend* backend = as_accelerator(compilation.backend());
  if (backend == nullptr) return false;
  const Offload& offload = backend->partition();
  const Resolution& resolution = compilation.resolution();
  findings.unit = "cycles";
  findings.is_counted = true;
  findings.cost_remark =
      "Times are emulated cycles, without the CPU's part. Layers are timed alone, but overlap in the totals.";
  findings.night_remark = "Cycles are exact, so any change is real.";
  findings.progress_title = "layers";
  findings.efficiency_title = "Utilisation";
  findings.partition_remark = partition_text(offload) + ".";
  for (const auto& [origin, device, region, macs, reason, fix] : offload.verdicts) {
    if (device == Device::kNone) continue;
    findings.partition.push_back(
        {origin.node, origin.op_type, device == Device::kCpu ? "CPU" : concat("region ", region),
         grouped(std::llround(macs)), say(reason, fix.empty() ? "" : "; fix: ", fix).text(wording)});
  }

  using Json = nlohmann::ordered_json;
  const Json report = cycle_report(offload, resolution.plan);
  findings.overlapped = {report["cycles"]["default"].get<double>(), report["cycles"]["tuned"].get<double>()};
  const Json& layers = report["layers"];
  for (auto&& [task, resolved] : std::views::zip(findings.tasks, resolution.workloads)) {
    const WorkloadUse& use = resolved.use;
    const Json& layer = *std::ranges::find(layers, use.workload.id(),
                                           [](const Json& row) { return row["workload"].get<std::string>(); });
    const auto per_launch = [&](const Json& cycles) { return cycles.get<double>() / layer["launches"].get<double>(); };
    task.costs = {use.count * per_launch(layer["cycles"]["default"]), use.count * per_launch(layer["cycles"]["tuned"])};
    task.efficiency = fixed(100 * layer["utilisation"].get<double>(), 1) + "%";
    for (const auto& [key, title] : {std::pair{"busy", "Busy"}, {"stalls", "Execute unit stalled"}}) {
      task.details += concat(title, ", in cycles of one use:\n");
      for (const auto& [name, cycles] : layer[key].items()) {
        if (cycles > 0) task.details += concat("  ", name, ": ", grouped(std::llround(per_launch(cycles))), "\n");
      }
    }
  }
  return true;
}

}  // namespace tilewright::report
