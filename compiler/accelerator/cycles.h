// What a plan makes of a partition's layers: their instructions, and their cycles.
#pragma once

#include <nlohmann/json.hpp>

#include "accelerator/emulator/assembler.h"
#include "accelerator/partition/offload.h"
#include "graph/rewrites/plan.h"
#include "graph/workload.h"
#include "measure/library.h"

namespace tilewright {

// The distinct layers, in order of first use.
std::vector<WorkloadUse> list_layers(const Offload& offload);

// One layer alone, with the plan's schedule or else the baseline.
void emit(const Operation& operation, const Offload& offload, const Plan& plan, emulator::Sink& sink);

// The hardware, and the cycles of the regions' programs and of each layer alone, as docs/accelerator.md lists them.
// It is JSON because a library stores it so, in its metadata under this key.
inline constexpr std::string_view kCycleReportKey = "tilewright.accelerator";
nlohmann::ordered_json cycle_report(const Offload& offload, const Plan& plan);
// Only what needs no timing: the hardware, the share of multiply-adds, and the count of regions.
nlohmann::ordered_json partition_report(const Offload& offload);
// Nothing if the library was built for a CPU.
std::optional<nlohmann::ordered_json> cycle_report_of(const LibraryInfo& library);

// As "gemmini16 (timing fitted to RTL data): 98.2% of multiply-adds and 61% of nodes in 2 regions".
std::string partition_text(const Offload& offload);
// Why the layers' cycles do not add up to the total.
std::string overlap_text(const nlohmann::ordered_json& report);
// As "Baseline 30,000 emulated cycles, tuned 20,000 (1.50x), 71% of the array's peak".
std::string cycles_summary(const nlohmann::ordered_json& report);

}  // namespace tilewright
