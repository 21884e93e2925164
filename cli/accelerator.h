// What the commands do and print for an accelerator.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "accelerator/partition/offload.h"
#include "cli/comparison.h"
#include "cli/options.h"
#include "compiler/library.h"

namespace tilewright {

std::string cycles_text(std::int64_t cycles);  // As "21,034,512".

// As "gemmini16 (timing fitted to RTL data): 98.2% of multiply-adds and 61% of nodes in 2 regions".
std::string partition_text(const Offload& offload);
// `offloaded_mac_share` and `region_count`, if the model is an accelerator's.
void add_partition_fields(nlohmann::ordered_json& json, const Model& model);

// The `cycle_report` that a library holds, if it was built for an accelerator.
std::optional<nlohmann::ordered_json> cycle_report_of(const Library& library);
// As "Baseline 30,000 cycles, tuned 20,000 (1.50x), 71% of the array's peak".
std::string cycles_summary(const nlohmann::ordered_json& report);

// Rounding to int8 moves every element a little, so unless told otherwise such a model is judged as a whole.
Tolerance tolerance_on(const Library& library, const Tolerance& given, const Tolerance& usual);

// Where the scales go beside a library. Empty if it has no header either.
std::string scales_path(const std::string& library);

// Saves the scales of a calibration beside a library, unless --scales has said where.
void save_scales_beside(const std::string& library, const Model& model, const SharedOptions& options);

// The partitioner's report: each node's device, the regions, and the layers' cycles. With --calibrate, also their
// errors.
nlohmann::ordered_json partition_report(const Model& model, const Recipe& recipe, const SharedOptions& options);
void print_partition_report(const nlohmann::ordered_json& report);

// How far each layer's result is from the float model's. An error includes those of the layers before it.
nlohmann::ordered_json layer_errors(const Model& model, const SharedOptions& options, const NamedArrays& inputs);
void print_layer_errors(const nlohmann::ordered_json& errors);

struct CycleBench {
  std::optional<std::int64_t> runs;
  double seconds = 1;
  std::string trace;
};

// `tune bench`. Returns false, having done nothing, unless the model or the library is an accelerator's.
bool bench_cycles(const SharedOptions& options, const CycleBench& bench);

}  // namespace tilewright
