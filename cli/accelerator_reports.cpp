#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/accelerator.h"
#include "cli/comparison.h"
#include "cli/output.h"
#include "cli/subject.h"
#include "cli/wording.h"
#include "compiler/calibration.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 3> kDeviceNames{"accelerator", "cpu", "folded"};

// A share short of all is never rounded up to it.
std::string percent(double share) { return fixed(std::floor(1000 * share + 1e-9) / 10, 1) + "%"; }

void print_section(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  std::cout << "\n";
  print_table(columns, rows);
}

}  // namespace

std::string cycles_text(std::int64_t cycles) {
  std::string text = std::to_string(cycles);
  for (std::ptrdiff_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string partition_text(const Offload& offload) {
  return concat(offload.hardware.name, " (timing ", to_text(timing_status(offload.hardware)),
                "): ", percent(offload.mac_share()), " of multiply-adds and ", percent(offload.node_share()),
                " of nodes in ", count_of(std::ssize(offload.regions), "region"));
}

void add_partition_fields(Json& json, const Model& model) {
  if (!model.offload) return;
  json["offloaded_mac_share"] = model.offload->mac_share();
  json["region_count"] = model.offload->regions.size();
}

std::optional<Json> cycle_report_of(const Library& library) {
  const auto found = library.info().metadata.find(std::string(kCycleReportKey));
  if (found == library.info().metadata.end()) return std::nullopt;
  return std::make_optional(Json::parse(found->second));
}

std::string cycles_summary(const Json& report) {
  const std::int64_t baseline = report["cycles"]["default"];
  const std::int64_t tuned = report["cycles"]["tuned"];
  return concat("Baseline ", cycles_text(baseline), " emulated cycles, tuned ", cycles_text(tuned), " (",
                fixed(tuned > 0 ? static_cast<double>(baseline) / static_cast<double>(tuned) : 1, 2), "x), ",
                percent(report["utilisation"]), " of the array's peak; the CPU's part is not counted");
}

Tolerance tolerance_on(const Library& library, const Tolerance& given, const Tolerance& usual) {
  constexpr double kInt8RelL2 = 0.1;
  const std::optional<Json> report = cycle_report_of(library);
  const bool is_int8 = report && (*report)["accelerator"]["element"] == "int8" && (*report)["region_count"] > 0;
  if (!is_int8 || given.rtol || given.atol || given.rel_l2) return usual;
  note(concat("the accelerator computes in int8, so the limit is --rel-l2 ", kInt8RelL2));
  return {.rel_l2 = kInt8RelL2};
}

std::string scales_path(const std::string& library) {
  return header_path(library).empty() ? "" : std::filesystem::path(library).replace_extension(".scales.json");
}

void save_scales_beside(const std::string& library, const Model& model, const SharedOptions& options) {
  const std::string path = scales_path(library);
  if (!model.scales || !options.scales.empty() || path.empty()) return;
  write_scales(path, model);
  note(concat("the scales are in ", path, "; give it to --scales to build without calibrating"));
}

Json partition_report(const Model& model, const Recipe& recipe, const SharedOptions& options) {
  const Offload& offload = *model.offload;
  Json report = cycle_report(offload, recipe);
  report["offloaded_node_share"] = offload.node_share();
  report["needs_calibration"] = !offload.unscaled.empty();
  Json& nodes = report["nodes"] = Json::array();
  for (const auto& [origin, device, region, macs, reason, fix] : offload.verdicts) {
    nodes.push_back({{"name", origin.node},
                     {"op_type", origin.op_type},
                     {"device", kDeviceNames[std::to_underlying(device)]},
                     {"macs", macs}});
    if (device == Device::kAccelerator) nodes.back()["region"] = region;
    if (device == Device::kCpu) nodes.back().update({{"reason", worded(reason)}, {"fix", worded(fix)}});
  }
  Json& regions = report["regions"] = Json::array();
  for (const Region& region : offload.regions) {
    regions.push_back({{"layer_count", region.operations.size()},
                       {"input_bytes", region.input_bytes},
                       {"output_bytes", region.output_bytes},
                       {"memory_bytes", region.memory_bytes}});
  }
  Json& merging = report["merging_operators"] = Json::array();
  for (const auto& [op_type, count] : offload.merging_operators)
    merging.push_back({{"op_type", op_type}, {"region_count", count}});
  if (model.scales) {
    const NamedArrays sample =
        match_names(read_tensors(calibration_samples(options.calibrate).front()), model.graph.input_names);
    report["layer_errors"] = layer_errors(model, options, model.given_inputs.empty() ? sample : model.given_inputs);
  }
  return report;
}

void print_partition_report(const Json& report) {
  std::vector<Row> rows;
  for (const Json& node : report["nodes"]) {
    if (node["device"] == "folded") continue;
    const std::string fix = node.value("fix", "");
    rows.push_back({node["name"], node["op_type"], node.contains("region") ? "region " + node["region"].dump() : "CPU",
                    node.value("reason", "") + (fix.empty() ? "" : "; fix: " + fix)});
  }
  print_section({{"Node"}, {"Operator"}, {"Device"}, {"Why"}}, std::exchange(rows, {}));
  for (const Json& layer : report["layers"]) {
    rows.push_back({layer["label"], layer["region"].dump(), cycles_text(layer["cycles"]["default"]),
                    cycles_text(layer["cycles"]["tuned"]), layer["node"]});
  }
  print_section({{"Layer"}, {"Region", true}, {"Baseline cycles", true}, {"Tuned cycles", true}, {"First node"}},
                std::exchange(rows, {}));
  for (const Json& region : report["regions"]) {
    rows.push_back({concat(rows.size() + 1), region["layer_count"].dump(), cycles_text(region["input_bytes"]),
                    cycles_text(region["output_bytes"]), cycles_text(region["memory_bytes"])});
  }
  print_section(
      {{"Region", true}, {"Layers", true}, {"Bytes in", true}, {"Bytes out", true}, {"Bytes of memory", true}}, rows);
  if (report.contains("layer_errors")) print_layer_errors(report["layer_errors"]);
  std::cout << "\n";
  for (const Json& merging : report["merging_operators"]) {
    std::cout << printable(concat("With ", merging["op_type"].get<std::string>(), " on the accelerator there would be ",
                                  count_of(merging["region_count"], "region")))
              << "\n";
  }
  if (report["needs_calibration"]) std::cout << "Building needs scales: pass --calibrate DIR or --scales FILE\n";
  std::cout << cycles_summary(report) << "\n";
}

Json layer_errors(const Model& model, const SharedOptions& options, const NamedArrays& inputs) {
  ModelOptions exposing = model_options(options);
  AcceleratorOptions accelerator = *accelerator_options(options);
  accelerator.offload.exposes_layers = true;
  if (model.scales) {
    accelerator.offload.scales = *model.scales;
    accelerator.calibrate = accelerator.scales = "";
  }
  exposing.accelerator = std::make_shared<AcceleratorOptions>(accelerator);
  const Model exposed = load_model(options.model, exposing);
  const std::vector<Offload::Exposed>& layers = exposed.offload->exposed;
  TensorIds tensors;
  for (const Offload::Exposed& layer : layers) tensors.push_back(layer.tensor);
  Json errors = Json::array();
  if (tensors.empty()) return errors;

  // Every schedule gives the same int8 results, so the baseline will do.
  const NamedArrays actual = Library::build(exposed, {}, exposed.host).run(inputs);
  const NamedArrays expected =
      build_exposing(model, import_model(options.model, exposing.import), tensors, exposed.host.threads).run(inputs);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Comparison comparison = compare(actual[actual.size() - tensors.size() + i], expected[i].array, {});
    errors.push_back({{"label", layers[i].label},
                      {"node", layers[i].node},
                      {"tensor", exposed.graph[tensors[i]].name},
                      {"rel_l2", comparison.rel_l2},
                      {"max_abs_error", comparison.max_abs_error}});
  }
  return errors;
}

void print_layer_errors(const Json& errors) {
  std::vector<Row> rows;
  for (const Json& error : errors) {
    rows.push_back({error["label"], concat(std::setprecision(2), error["rel_l2"].get<double>()),
                    concat(std::setprecision(2), error["max_abs_error"].get<double>()), error["node"]});
  }
  print_section({{"Layer"}, {"Relative L2", true}, {"Largest error", true}, {"First node"}}, rows);
}

}  // namespace tilewright
