#include "compiler/accelerated.h"

#include <nlohmann/json.hpp>

#include "compiler/calibration.h"
#include "frontend/onnx/model_nodes.h"
#include "runtime/os/parallel.h"
#include "accelerator/driver/driver.h"
#include "schedules/accelerator/layer_space.h"
#include "support/error.h"
#include "support/text.h"
#include "target/accelerators.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

Schedule schedule_in(const Recipe& recipe, const Workload& workload, const emulator::Hardware& hardware) {
  const auto chosen = recipe.schedules.find(workload.id());
  return chosen != recipe.schedules.end() ? chosen->second : LayerSpace(workload.layer, hardware).default_schedule();
}

Json by_name(std::span<const std::string_view> names, std::span<const std::int64_t> values) {
  Json json;
  for (std::size_t i = 0; i < names.size(); ++i) json[names[i]] = values[i];
  return json;
}

}  // namespace

Model accelerated(Model model, const ModelOptions& options) {
  const AcceleratorOptions& given = *options.accelerator;
  const ImportedModel imported = import_with_nodes(model.path, options.import);
  OffloadOptions settings = given.offload;
  const PriceLayer price = [&](const Layer& layer) { return rough_cycles(layer, settings.hardware); };
  Graph graph;
  const auto partition = [&] { return offload(imported, settings, model.typical.front(), price, graph); };

  if (given.calibrate.empty() && !given.scales.empty()) settings.scales = read_scales(given.scales, model);
  settings.packs_constants = false;
  Offload result = partition();
  if (!given.calibrate.empty() && result.unscaled.empty()) {
    calibration_samples(given.calibrate);
    model.notes.emplace_back("no layer needs a scale that the model lacks, so --calibrate is not used");
  } else if (!given.calibrate.empty()) {
    settings.scales = calibrate(model, imported, result.unscaled, given);
    model.scales = std::make_shared<Scales>(settings.scales);
    if (!given.scales.empty()) write_scales(given.scales, model);
    result.unscaled.clear();
  }
  settings.packs_constants = given.offload.packs_constants && result.unscaled.empty();
  if (settings.packs_constants) result = partition();

  model.graph = optimise(std::move(graph), options.passes);
  model.offload = std::make_shared<Offload>(std::move(result));
  model.host = given.host;
  return model;
}

void require_scales(const Model& model) {
  if (!model.offload || model.offload->unscaled.empty()) return;
  const TensorIds& unscaled = model.offload->unscaled;
  throw InputError(
      {model.path,
       concat(model.offload->hardware.name, " computes in int8, and there is no scale for '",
              model.graph[unscaled.front()].name, "'",
              unscaled.size() > 1 ? concat(" or for ", unscaled.size() - 1, " more") : ""),
       "pass --calibrate DIR, a folder of sample inputs (.npz files or test-data folders), or --scales FILE "
       "from an earlier calibration"});
}

std::vector<WorkloadUse> list_layers(const Offload& offload) {
  std::vector<WorkloadUse> uses;
  std::map<std::string, std::size_t> positions;
  for (const Region& region : offload.regions) {
    for (const Operation& operation : region.operations) {
      const auto [known, is_new] = positions.emplace(to_text(*operation.layer), uses.size());
      if (is_new) uses.push_back({workload_of(operation.layer), 0, operation.label, operation.origins});
      ++uses[known->second].count;
    }
  }
  return uses;
}

Schedule schedule_of(const Operation& operation, const Offload& offload, const Recipe& recipe) {
  return schedule_in(recipe, workload_of(operation.layer), offload.hardware);
}

Json cycle_report(const Offload& offload, const Recipe& recipe) {
  const emulator::Hardware& hardware = offload.hardware;
  struct Figures {
    std::string workload;
    Schedule schedule;
    emulator::Statistics statistics;
    std::int64_t default_cycles = 0;
  };
  const std::vector<WorkloadUse> uses = list_layers(offload);
  std::map<std::string, Figures> by_layer;
  for (const WorkloadUse& use : uses) by_layer[to_text(*use.workload.layer)].workload = use.workload.id();
  parallel_for(uses.size(), [&](std::size_t i) {
    const LayerSpace space(uses[i].workload.layer, hardware);
    auto& [workload, schedule, statistics, default_cycles] = by_layer.at(to_text(*uses[i].workload.layer));
    schedule = schedule_in(recipe, uses[i].workload, hardware);
    statistics = space.statistics(schedule);
    default_cycles =
        schedule == space.default_schedule() ? statistics.cycles : space.statistics(space.default_schedule()).cycles;
  });

  const auto utilisation = [&](double macs, std::int64_t cycles) {
    return cycles > 0 ? macs / static_cast<double>(hardware.dim * hardware.dim * cycles) : 0;
  };
  Json layers = Json::array();
  std::int64_t default_total = 0;
  std::int64_t total = 0;
  double macs = 0;
  for (std::size_t region = 0; region < offload.regions.size(); ++region) {
    for (const Operation& operation : offload.regions[region].operations) {
      const auto& [workload, schedule, statistics, default_cycles] = by_layer.at(to_text(*operation.layer));
      default_total += default_cycles;
      total += statistics.cycles;
      macs += operation.macs;
      layers.push_back({{"label", operation.label},
                        {"node", operation.origins.front().node},
                        {"region", region + 1},
                        {"workload", workload},
                        {"schedule", to_text(schedule)},
                        {"macs", operation.macs},
                        {"cycles", {{"default", default_cycles}, {"tuned", statistics.cycles}}},
                        {"utilisation", utilisation(operation.macs, statistics.cycles)},
                        {"busy", by_name(emulator::kUnitNames, statistics.busy)},
                        {"stalls", by_name(emulator::kStallNames, statistics.stalls)},
                        {"bytes", {{"read", statistics.bytes.read}, {"written", statistics.bytes.written}}}});
    }
  }
  return {{"accelerator", target_to_json(accelerator_target(hardware))},
          {"timing_status", to_text(timing_status(hardware))},
          {"offloaded_mac_share", offload.mac_share()},
          {"region_count", offload.regions.size()},
          {"cycles", {{"default", default_total}, {"tuned", total}}},
          {"utilisation", utilisation(macs, total)},
          {"layers", layers}};
}

Graph graph_with_streams(const Model& model, const Recipe& recipe) {
  require_scales(model);
  const Offload& offload = *model.offload;
  Graph graph = model.graph;
  for (const Region& region : offload.regions) {
    check(region.constants.size() > 0, "a model that is built was loaded with its constants");
    std::vector<StreamPacker> packers(region.operations.size());
    parallel_for(packers.size(), [&](std::size_t i) {
      const Operation& operation = region.operations[i];
      LayerSpace(operation.layer, offload.hardware)
          .emit(schedule_of(operation, offload, recipe), operation.operands, packers[i]);
    });
    std::vector<std::byte> streams;
    for (const StreamPacker& packer : packers) {
      streams.append_range(std::bit_cast<std::array<std::byte, 8>>(std::uint64_t{packer.bytes.size()}));
      streams.append_range(packer.bytes);
    }
    graph[region.streams] = {.type = {DType::kUInt8, {streams.size()}},
                             .constant = Array::of(DType::kUInt8, {std::ssize(streams)}, streams)};
  }
  graph.metadata[std::string(kCycleReportKey)] =
      cycle_report(offload, recipe).dump(-1, ' ', false, Json::error_handler_t::replace);
  return graph;
}

}  // namespace tilewright
