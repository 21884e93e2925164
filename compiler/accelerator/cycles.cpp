#include "compiler/accelerator/cycles.h"

#include <cmath>
#include <ranges>

#include "compiler/accelerator/region_cycles.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/layer_space.h"
#include "support/format.h"
#include "support/text.h"
#include "target/accelerator/accelerator.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

Json by_name(std::span<const std::string_view> names, std::span<const std::int64_t> values, std::int64_t factor) {
  Json json;
  for (std::size_t i = 0; i < names.size(); ++i) json[names[i]] = values[i] * factor;
  return json;
}

Json chunked_regions(const Offload& offload) {
  Json chunked = Json::array();
  for (std::size_t i = 0; i < offload.regions.size(); ++i) {
    const Region& region = offload.regions[i];
    if (!region.chunks) continue;
    chunked.push_back({{"region", i + 1},
                       {"chunk_rows", region.chunks->rows},
                       {"typical_rows", region.chunks->typical_rows},
                       {"typical_chunks", region.repeats()}});
  }
  return chunked;
}

// As "; regions of varying size are counted at 100 rows (25 chunks of 4)". A library need not list any.
std::string chunks_remark(const Json& report) {
  std::vector<std::string> counts;
  for (const Json& region : report.value("chunked_regions", Json::array())) {
    const std::string count = concat(count_of(region["typical_rows"].get<std::int64_t>(), "row"), " (",
                                     count_of(region["typical_chunks"].get<std::int64_t>(), "chunk"), " of ",
                                     region["chunk_rows"].get<std::int64_t>(), ")");
    if (!std::ranges::contains(counts, count)) counts.push_back(count);
  }
  return counts.empty() ? "" : "; regions of varying size are counted at " + join(counts, ", ");
}

// A share short of all is never rounded up to it.
std::string percent(double share) { return fixed(std::floor(1000 * share + 1e-9) / 10, 1) + "%"; }

}  // namespace

std::vector<WorkloadUse> list_layers(const Offload& offload) {
  std::vector<WorkloadUse> uses;
  std::map<std::string, std::size_t> positions;
  for (const Region& region : offload.regions) {
    for (const Operation& operation : region.operations) {
      const auto [known, is_new] = positions.emplace(to_text(*operation.layer), uses.size());
      if (is_new) uses.push_back({workload_of(*operation.layer), 0, operation.label, operation.origins});
      uses[known->second].count += static_cast<int>(region.repeats());
    }
  }
  return uses;
}

void emit(const Operation& operation, const Offload& offload, const Plan& plan, emulator::Sink& sink) {
  const LayerSpace space(operation.layer, offload.hardware);
  space.emit(schedule_in(plan, operation, space), operation.operands, sink);
}

Json cycle_report(const Offload& offload, const Plan& plan) {
  const emulator::Hardware& hardware = offload.hardware;
  struct Figures {
    std::string workload;
    Schedule schedule;
    emulator::Statistics statistics;
    std::int64_t default_cycles = 0;
  };
  std::map<std::string, Figures> by_layer;
  std::vector<const Operation*> distinct;
  for (const Operation& operation : offload.regions | std::views::transform(&Region::operations) | std::views::join) {
    if (by_layer.try_emplace(to_text(*operation.layer)).second) distinct.push_back(&operation);
  }
  parallel_for(distinct.size(), [&](std::size_t i) {
    const LayerSpace space(distinct[i]->layer, hardware);
    auto& [workload, schedule, statistics, default_cycles] = by_layer.at(to_text(*distinct[i]->layer));
    workload = workload_of(*distinct[i]->layer).id();
    schedule = schedule_in(plan, *distinct[i], space);
    statistics = space.statistics(schedule);
    default_cycles =
        schedule == space.default_schedule() ? statistics.cycles : space.statistics(space.default_schedule()).cycles;
  });

  const auto utilisation = [&](double macs, std::int64_t cycles) {
    return cycles > 0 ? macs / static_cast<double>(hardware.dim * hardware.dim * cycles) : 0;
  };
  const std::vector<RegionCycles> programs = region_cycles(offload, plan);
  Json layers = Json::array();
  std::int64_t default_total = 0;
  std::int64_t total = 0;
  std::int64_t saved_by_residents = 0;
  double macs = 0;
  for (std::size_t region = 0; region < offload.regions.size(); ++region) {
    const std::int64_t launches = offload.regions[region].repeats();
    default_total += programs[region].baseline * launches;
    total += programs[region].tuned * launches;
    saved_by_residents += programs[region].saved_by_residents * launches;
    for (const auto& [operation, is_joined, keeps_result] : std::views::zip(
             offload.regions[region].operations, programs[region].is_joined, programs[region].keeps_result)) {
      const auto& [workload, schedule, statistics, default_cycles] = by_layer.at(to_text(*operation.layer));
      macs += operation.macs;
      layers.push_back(
          {{"label", operation.label},
           {"node", operation.origins.front().node},
           {"region", region + 1},
           {"workload", workload},
           {"schedule", to_text(schedule)},
           {"joined", is_joined},
           {"resident", keeps_result},
           {"launches", launches},
           {"macs", operation.macs},
           {"cycles", {{"default", default_cycles * launches}, {"tuned", statistics.cycles * launches}}},
           {"utilisation", utilisation(operation.macs, statistics.cycles * launches)},
           {"busy", by_name(emulator::kUnitNames, statistics.busy, launches)},
           {"stalls", by_name(emulator::kStallNames, statistics.stalls, launches)},
           {"bytes", {{"read", statistics.bytes.read * launches}, {"written", statistics.bytes.written * launches}}}});
    }
  }
  Json report = partition_report(offload);
  report.update({{"chunked_regions", chunked_regions(offload)},
                 {"cycles", {{"default", default_total}, {"tuned", total}}},
                 {"cycles_saved_by_residents", saved_by_residents},
                 {"utilisation", utilisation(macs, total)},
                 {"layers", layers}});
  return report;
}

Json partition_report(const Offload& offload) {
  return {{"accelerator", accelerator_target(offload.hardware)->to_json()},
          {"timing_status", to_text(timing_status(offload.hardware))},
          {"offloaded_mac_share", offload.mac_share()},
          {"region_count", offload.regions.size()}};
}

std::optional<Json> cycle_report_of(const LibraryInfo& library) {
  const auto found = library.metadata.find(std::string(kCycleReportKey));
  if (found == library.metadata.end()) return std::nullopt;
  return std::make_optional(Json::parse(found->second));
}

std::string overlap_text(const Json& report) {
  std::int64_t alone = 0;
  std::int64_t joined = 0;
  std::int64_t resident = 0;
  for (const Json& layer : report["layers"]) {
    alone += layer["cycles"]["tuned"].get<std::int64_t>();
    joined += layer.value("joined", false) ? 1 : 0;
    resident += layer.value("resident", false) ? 1 : 0;
  }
  return concat("Each layer is timed alone above, and they add up to ", grouped(alone), ". Overlapping them saves ",
                grouped(alone - report["cycles"]["tuned"].get<std::int64_t>()), ", with ", count_of(joined, "layer"),
                " joined to the one before and ", count_of(resident, "result"), " kept in the scratchpad");
}

std::string cycles_summary(const Json& report) {
  const std::int64_t baseline = report["cycles"]["default"];
  const std::int64_t tuned = report["cycles"]["tuned"];
  return concat("Baseline ", grouped(baseline), " emulated cycles, tuned ", grouped(tuned), " (",
                fixed(tuned > 0 ? static_cast<double>(baseline) / static_cast<double>(tuned) : 1, 2), "x), ",
                percent(report["utilisation"]), " of the array's peak; the CPU's part is not counted",
                chunks_remark(report));
}

std::string partition_text(const Offload& offload) {
  return concat(offload.hardware.name, " (timing ", to_text(timing_status(offload.hardware)),
                "): ", percent(offload.mac_share()), " of multiply-adds and ", percent(offload.node_share()),
                " of nodes in ", count_of(std::ssize(offload.regions), "region"));
}

}  // namespace tilewright
