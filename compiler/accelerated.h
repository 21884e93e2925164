// What building adds for an accelerator: a partition, scales, and an instruction stream for each layer.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/partition/offload.h"
#include "compiler/build.h"

namespace tilewright {

struct AcceleratorOptions {
  OffloadOptions offload;  // Without scales, which come from one of the next two.
  std::string calibrate;   // --calibrate
  std::string scales;      // --scales: written if there is calibration, and else read.
  double percentile = 99.99;
  Target host;  // For the CPU's kernels.
};

// Partitions the model that `load_model` gave for the CPU.
Model accelerated(Model model, const ModelOptions& options);

// Throws InputError if the model needs scales that it has not been given.
void require_scales(const Model& model);

// The distinct layers, in order of first use.
std::vector<WorkloadUse> list_layers(const Offload& offload);

// The recipe's, or else the baseline.
Schedule schedule_of(const Operation& operation, const Offload& offload, const Recipe& recipe);

// The key in a library's metadata under which it has its `cycle_report`.
inline constexpr std::string_view kCycleReportKey = "tilewright.accelerator";

// The hardware, and the cycles of each layer with the baseline and with the recipe, as docs/accelerator.md lists them.
nlohmann::ordered_json cycle_report(const Offload& offload, const Recipe& recipe);

// The model's graph with its streams and its report filled in.
Graph graph_with_streams(const Model& model, const Recipe& recipe);

}  // namespace tilewright
