#include "cli/accelerator/view.h"

#include <iomanip>
#include <utility>

#include "cli/accelerator/measured_parts.h"
#include "cli/wording.h"
#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/cycles.h"
#include "target/accelerator/accelerator.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

void add_nodes(const Offload& offload, Printout& out) {
  constexpr std::array<std::string_view, 3> kDeviceNames{"accelerator", "cpu", "folded"};
  Json nodes = Json::array();
  std::vector<Row> rows;
  for (const auto& [origin, device, region, macs, reason, fix] : offload.verdicts) {
    nodes.push_back({{"name", origin.node},
                     {"op_type", origin.op_type},
                     {"device", kDeviceNames[std::to_underlying(device)]},
                     {"macs", macs}});
    if (device == Device::kAccelerator) {
      nodes.back()["region"] = region;
      rows.push_back({origin.node, origin.op_type, concat("region ", region)});
    } else if (device == Device::kCpu) {
      nodes.back().update({{"reason", worded(reason)}, {"fix", worded(fix)}});
      rows.push_back({origin.node, origin.op_type, "CPU", worded(say(reason, fix.empty() ? "" : "; fix: ", fix))});
    }
  }
  out.add_fields({{"offloaded_node_share", offload.node_share()}, {"nodes", nodes}});
  out.add_table({{"Node"}, {"Operator"}, {"Device"}, {"Why"}}, rows);
}

void add_layers(const Json& report, Printout& out) {
  std::vector<Row> rows;
  for (const Json& layer : report["layers"]) {
    rows.push_back({layer["label"], layer["region"].dump(), grouped(layer["cycles"]["default"]),
                    grouped(layer["cycles"]["tuned"]), layer["node"]});
  }
  out.add_table({{"Layer"}, {"Region", true}, {"Baseline cycles", true}, {"Tuned cycles", true}, {"First node"}}, rows);
  if (!rows.empty()) out.add_line(overlap_text(report));
}

void add_regions(const Offload& offload, Printout& out) {
  Json regions = Json::array();
  std::vector<Row> rows;
  for (const Region& region : offload.regions) {
    regions.push_back({{"layer_count", region.operations.size()},
                       {"input_bytes", region.input_bytes},
                       {"output_bytes", region.output_bytes},
                       {"memory_bytes", region.memory_bytes}});
    rows.push_back({concat(regions.size()), concat(region.operations.size()), grouped(region.input_bytes),
                    grouped(region.output_bytes), grouped(region.memory_bytes),
                    region.chunks ? concat("for each chunk of ", count_of(region.chunks->rows, "row")) : "once"});
  }
  out.add_table({{"Region", true},
                 {"Layers", true},
                 {"Bytes in", true},
                 {"Bytes out", true},
                 {"Bytes of memory", true},
                 {"Runs"}},
                rows);
  Json merging = Json::array();
  for (const auto& [op_type, count] : offload.merging_operators) {
    merging.push_back({{"op_type", op_type}, {"region_count", count}});
    out.add_line(concat("With ", op_type, " on the accelerator there would be ", count_of(count, "region")));
  }
  out.add_fields(
      {{"regions", regions}, {"merging_operators", merging}, {"needs_calibration", !offload.unscaled.empty()}});
  if (!offload.unscaled.empty()) out.add_line("Building needs scales: pass --calibrate DIR or --scales FILE");
}

void add_precisions(const Trade& trade, Printout& out) {
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const LayerTrade& layer : trade.layers) {
    listed.push_back({{"label", layer.label},
                      {"node", layer.node},
                      {"precision", layer.choice.arithmetic},
                      {"macs", layer.multiply_adds},
                      {"estimated_cycles", {{"chosen", layer.nanoseconds}, {"cpu", layer.float32_nanoseconds}}},
                      {"estimated_rel_l2", layer.rel_l2}});
    rows.push_back({layer.label, layer.choice.arithmetic, grouped(layer.nanoseconds),
                    grouped(layer.float32_nanoseconds), concat(std::setprecision(2), layer.rel_l2), layer.node});
  }
  out.add_fields({{"precisions", listed}});
  out.add_table({{"Layer"},
                 {"Precision"},
                 {"Estimated cycles", true},
                 {"On the CPU", true},
                 {"Estimated error", true},
                 {"First node"}},
                rows);
}

class AcceleratorView final : public View {
 public:
  explicit AcceleratorView(Compilation& compilation) : compilation_(compilation) {}

  void add_tuning(const Json& summary, Printout& out) override {
    add_totals(summary, out);
    add_measured_gains(summary, out);
    add_accuracy(out);
    add_host_coverage(compilation_, out);
  }

  void add_build(Printout& out) override {
    out.add_line(partition_text(partition()));
    add_accuracy(out);
    add_host_coverage(compilation_, out);
  }

  // Its tasks are layers, which are listed with their cycles. After a calibration, so are their errors.
  void add_tasks(const Tasks& /*tasks*/, Printout& out) override {
    const Json cycles = report();
    add_nodes(partition(), out);
    add_layers(cycles, out);
    if (backend().is_calibrated()) {
      const Model& model = backend().model();
      const std::string sample = calibration_samples(compilation_.options().calibrate).front();
      add_layer_errors(
          backend().layer_errors(model.given_inputs.empty() ? read_inputs(sample, model.graph) : model.given_inputs),
          out);
    }
    if (const std::optional<Trade>& trade = compilation_.trade()) add_precisions(*trade, out);
    add_regions(partition(), out);
    add_totals(cycles, out);
    add_accuracy(out);
  }

  void add_library(Printout& out) override {
    const Json cycles = cycle_report_of(compilation_.runnable().info()).value();
    out.add_line(concat("With ", target_from_json(cycles["accelerator"], compilation_.source().path)->describe(), ". ",
                        cycles_summary(cycles)),
                 cycles);
  }

  void add_bench(const BenchOptions& options, Printout& out) override {
    if (options.prompt || options.generate)
      throw InputError({"--prompt", "only a CPU's tokens can be timed", "leave it and --generate out"});
    add_cycle_bench(compilation_, options, out);
  }

 private:
  const AcceleratorBackend& backend() const { return *as_accelerator(compilation_.backend()); }
  const Offload& partition() const { return backend().partition(); }
  Json report() const { return cycle_report(partition(), compilation_.resolution().plan); }

  void add_accuracy(Printout& out) const {
    if (compilation_.trade()) {
      const std::map<std::string, double> shares = backend().arithmetic_shares(compilation_.resolution());
      if (!shares.empty()) out.add_line("Multiply-adds: " + shares_text(shares), {{"arithmetic", shares}});
    } else if (const std::optional<CalibrationError>& error = backend().calibration_error()) {
      out.add_line(concat("Relative L2 error ", to_text(*error), ", within the limit of ", kInt8RelL2));
    }
  }

  void add_totals(const Json& cycles, Printout& out) const {
    out.add_line(partition_text(partition()));
    out.add_line(cycles_summary(cycles), cycles);
  }

  Compilation& compilation_;
};

}  // namespace

std::unique_ptr<View> accelerator_view(Compilation& compilation) {
  const bool is_own = compilation.is_library() ? cycle_report_of(compilation.runnable().info()).has_value()
                                               : hardware_of(compilation.testbed().target()) != nullptr;
  return is_own ? std::make_unique<AcceleratorView>(compilation) : nullptr;
}

void add_accelerated_operators(const Target& target, Printout& out) {
  const emulator::Hardware* hardware = hardware_of(target);
  if (hardware == nullptr)
    throw InputError(
        {"--operators", "a CPU runs every operator of docs/operators.md", "add --target with an accelerator"});
  Json listed = Json::array();
  std::vector<Row> rows;
  for (const auto& [op_type, how] : accelerated_operators(*hardware)) {
    listed.push_back({{"op_type", op_type}, {"how", how}});
    rows.push_back({op_type, how});
  }
  out.add_fields({{"operators", listed}});
  out.add_table({{"Operator"}, {"How"}}, rows);
}

}  // namespace tilewright
