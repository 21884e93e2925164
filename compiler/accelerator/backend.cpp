#include "compiler/accelerator/backend.h"

#include <bit>
#include <ranges>

#include "accelerator/driver/repeats.h"
#include "accelerator/driver/streams.h"
#include "compiler/accelerator/cycles.h"
#include "compiler/accelerator/evaluator.h"
#include "compiler/accelerator/region_cycles.h"
#include "compiler/accelerator/trades.h"
#include "compiler/budget/promise.h"
#include "compiler/compilation.h"
#include "compiler/cpu/compile.h"
#include "compiler/draws.h"
#include "compiler/dump.h"
#include "compiler/outputs.h"
#include "measure/compare/comparison.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/layer_space.h"
#include "search/plans/resolve.h"
#include "support/json.h"
#include "target/accelerator/accelerator.h"

namespace tilewright {
namespace {

// The reference interpreter takes some seconds for this many.
constexpr double kMostInterpretedMacs = 2e9;

OffloadOptions settings_from(const AcceleratorOptions& given, const emulator::Hardware& hardware) {
  OffloadOptions settings{.hardware = hardware,
                          .denied = {given.denied_operators, given.denied_nodes},
                          .allowed = {given.allowed_operators, given.allowed_nodes},
                          .requantise = given.requantise,
                          .packs_constants = false};
  settings.host_speed = given.host_speed.value_or(settings.host_speed);
  if (given.percentile && !(*given.percentile >= 50 && *given.percentile <= 100))
    throw InputError({Term::kPercentile, concat(*given.percentile, " is not from 50 to 100"), "try 99.99"});
  if (!(settings.host_speed >= 1e-6)) throw InputError({Term::kHostSpeed, "it must be at least 0.000001", "try 0.1"});
  return settings;
}

// Each part of the region's program, packed, after its length in 8 bytes.
Array streams_of(const Region& region, const Offload& offload, const Plan& plan) {
  const RegionProgram program = region_program(region, offload, plan);
  std::vector<StreamPacker> packers(region.operations.size());
  parallel_for(packers.size(), [&](std::size_t i) {
    program.emit_part(i, packers[i]);
    packers[i].bytes = without_repeats(packers[i].bytes);
  });
  std::vector<std::byte> streams;
  for (const StreamPacker& packer : packers) {
    streams.append_range(std::bit_cast<std::array<std::byte, 8>>(std::uint64_t{packer.bytes.size()}));
    streams.append_range(packer.bytes);
  }
  return Array::of(DType::kUInt8, {std::ssize(streams)}, streams);
}

}  // namespace

AcceleratorBackend::AcceleratorBackend(Model model, const Testbed& testbed, const CompilerOptions& options)
    : Backend(std::move(model), testbed, options),
      imported_(import_with_nodes(model_.source, model_.import)),
      settings_(settings_from(options.accelerator, *hardware_of(testbed.target()))) {
  const AcceleratorOptions& given = options.accelerator;
  if (options.budget && !given.scales.empty()) {
    throw InputError({Term::kScales, "a budget's error holds only for its own scales, which the log keeps",
                      say("leave it out, or leave out ", Term::kMaxError)});
  }
  if (options.budget && settings_.hardware.element != emulator::Element::kInt8) {
    throw InputError({Term::kMaxError,
                      concat(settings_.hardware.name, " computes in float32, and has no narrower arithmetic"),
                      "leave it out"});
  }
  if (model_.trade) settings_ = with_choices(std::move(settings_), *model_.trade);
  if (options.calibrate.empty() && !given.scales.empty())
    settings_.scales = read_scales(given.scales, model_.source.path, model_.hash);
  repartition();
  if (!options.calibrate.empty() && !options.budget) calibrate();
}

void AcceleratorBackend::repartition() {
  std::tie(partition_, rest_) = offloaded(settings_);
  host_.reset();
  layers_.clear();
  for (const Region& region : partition_.regions) {
    for (const Operation& operation : region.operations)
      layers_[workload_of(*operation.layer).task_key] = operation.layer;
  }
}

std::pair<Offload, Graph> AcceleratorBackend::offloaded(const OffloadOptions& settings) const {
  const PriceLayer price = [&](const Layer& layer) { return rough_cycles(layer, settings.hardware); };
  Graph graph;
  Offload partition = offload(imported_, settings, model_.typical.front(), price, graph);
  return {std::move(partition), std::move(graph)};
}

CompiledModel AcceleratorBackend::compile_here(OffloadOptions settings) const {
  settings.packs_constants = true;
  return compile(offloaded(settings), {}, testbed_.native_cpu(), {}, Randomness::kRepeating);
}

CompiledModel AcceleratorBackend::compile_in_float32(Graph graph) const {
  return compile_for_cpu(with_repeating_draws(optimise(std::move(graph))), model_.typical, {}, testbed_.native_cpu());
}

NamedArrays AcceleratorBackend::float_values(const TensorIds& tensors, const NamedArrays& inputs) const {
  const auto position_of = [&](TensorId id) { return std::ranges::find(float_outputs_, id) - float_outputs_.begin(); };
  const auto is_missing = [&](TensorId id) { return !std::ranges::contains(float_outputs_, id); };
  if (!float_model_ || std::ranges::any_of(tensors, is_missing)) {
    Graph graph = imported_.graph;
    expose(graph, tensors);
    float_model_ = link_and_load(compile_in_float32(std::move(graph)));
    float_outputs_ = tensors;
  }
  const NamedArrays outputs = float_model_->run(inputs);
  return {std::from_range, tensors | std::views::transform([&](TensorId id) { return outputs[position_of(id)]; })};
}

void AcceleratorBackend::calibrate() {
  const AcceleratorOptions& given = options_.accelerator;
  const SplitSamples samples = split_samples(options_.calibrate);
  if (partition_.unscaled.empty())
    return options_.on_note(say("no layer needs a scale that the model lacks, so ", Term::kCalibrate, " is not used"));
  settings_.scales = calibrated(*this, samples.calibrating).scales;
  is_calibrated_ = true;
  if (!given.scales.empty()) write_scales(given.scales, settings_.scales, model_.hash);
  repartition();
}

const Tunable* AcceleratorBackend::host() const {
  return host_ ? &*host_ : &host_.emplace(*this, optimise(rest_, model_.passes), testbed_.cpu(), options_.seed);
}

std::vector<WorkloadUse> AcceleratorBackend::workloads(const Plan& /*plan*/) const { return list_layers(partition_); }

std::shared_ptr<const SearchSpace> AcceleratorBackend::space(const Workload& workload) const {
  return std::make_shared<LayerSpace>(layers_.at(workload.task_key), settings_.hardware);
}

std::unique_ptr<Evaluator> AcceleratorBackend::evaluator(const Workload& workload, bool /*has_run*/) const {
  return (target()->has_exact_costs() ? layer_evaluator : device_evaluator)(layers_.at(workload.task_key),
                                                                            settings_.hardware);
}

double AcceleratorBackend::exact_cost(const Workload& workload, const Schedule& schedule) const {
  return static_cast<double>(LayerSpace(layers_.at(workload.task_key), settings_.hardware).statistics(schedule).cycles);
}

std::optional<Problem> AcceleratorBackend::obstacle_to_building() const {
  const TensorIds& unscaled = partition_.unscaled;
  if (unscaled.empty() || options_.budget) return std::nullopt;
  return Problem{
      model_.source.path,
      concat(settings_.hardware.name, " computes in int8, and there is no scale for '",
             imported_.graph[unscaled.front()].name, "'",
             unscaled.size() > 1 ? concat(" or for ", unscaled.size() - 1, " more") : ""),
      say("pass ", Term::kCalibrate, " DIR, a folder of sample inputs (.npz files or test-data folders), or ",
          Term::kScales, " FILE from an earlier calibration")};
}

void AcceleratorBackend::check_accuracy() const {
  if (is_calibrated_ && !calibration_error_) calibration_error_ = checked_error(*this, options_.calibrate);
}

bool AcceleratorBackend::is_judged_by_float32() const {
  const auto macs = partition_.sites | std::views::transform(&Site::macs);
  return settings_.hardware.element == emulator::Element::kInt8 &&
         std::ranges::fold_left(macs, 0.0, std::plus{}) > kMostInterpretedMacs;
}

OffloadOptions AcceleratorBackend::packing() const {
  if (const std::optional<Problem> obstacle = obstacle_to_building()) throw InputError(*obstacle);
  OffloadOptions settings = settings_;
  settings.packs_constants = true;
  return settings;
}

Offload AcceleratorBackend::packed_partition() const { return offloaded(packing()).first; }

CompiledModel AcceleratorBackend::compile(const Plan& plan, const BuildOptions& options, Randomness randomness) const {
  std::pair<Offload, Graph> packed = offloaded(packing());
  // A build that repeats its draws is only there to be compared, so its cycles need not be counted.
  packed.second.metadata[std::string(kCycleReportKey)] = json_text(
      randomness == Randomness::kRepeating ? partition_report(packed.first) : cycle_report(packed.first, plan));
  state_promise(packed.second, model_.trade);
  return compile(packed, plan, testbed_.cpu(), options, randomness);
}

CompiledModel AcceleratorBackend::compile(const std::pair<Offload, Graph>& packed, const Plan& plan,
                                          const CpuTarget& cpu, const BuildOptions& options,
                                          Randomness randomness) const {
  const Offload& partition = packed.first;
  Graph graph = optimise(packed.second, dumping_to(options.dump, model_.passes));
  for (const Region& region : partition.regions) {
    const Array streams = streams_of(region, partition, plan);
    graph[region.streams] = {.type = {DType::kUInt8, {streams.size()}}, .constant = streams};
  }
  if (randomness == Randomness::kRepeating) graph = with_repeating_draws(std::move(graph));
  return compile_for_cpu(graph, model_.typical, host_plan(plan, graph, model_.typical, cpu), cpu, options, model_.hash);
}

void AcceleratorBackend::save_beside(const std::string& library) const {
  const std::string path = path_beside(library, kScalesExtension);
  if (!is_calibrated_ || !options_.accelerator.scales.empty() || path.empty()) return;
  write_scales(path, settings_.scales, model_.hash);
  options_.on_note(say("the scales are in ", path, "; give it to ", Term::kScales, " to build without calibrating"));
}

void AcceleratorBackend::summarise_tuning(const TuneResult& result, const Resolution& resolution,
                                          nlohmann::ordered_json& summary) const {
  summary.update(cycle_report(partition_, resolution.plan));
  const auto milliseconds = [](const Cost& untuned, const Cost& tuned) {
    return nlohmann::ordered_json{{"default", untuned.amount / 1e6}, {"tuned", tuned.amount / 1e6}};
  };
  if (const std::string device = device_of(target()); !device.empty())
    summary["device"] = {{"name", device}, {"layers_ms", milliseconds(result.default_cost, result.tuned_cost)}};
  summarise_build(resolution, summary);
  if (const std::optional<HostResult>& host = result.host)
    summary["host"].update(
        {{"trials", host->trials}, {"kernels_ms", milliseconds(host->default_cost, host->tuned_cost)}});
}

void AcceleratorBackend::summarise_build(const Resolution& resolution, nlohmann::ordered_json& summary) const {
  summary["host"] = coverage_fields(resolution.host_tasks);
  summary["host"]["target"] = Target(testbed_.cpu())->to_json();
  summary["offloaded_mac_share"] = partition_.mac_share();
  summary["region_count"] = partition_.regions.size();
  if (!calibration_error_) return;
  summary["error"] = error_fields({kInt8RelL2, Metric::kRelL2}, calibration_error_->rel_l2);
  summary["error"]["held_back_samples"] = calibration_error_->is_held_back ? calibration_error_->samples : 0;
}

std::vector<NodeResult> AcceleratorBackend::layer_errors(const NamedArrays& inputs) const {
  OffloadOptions settings = packing();
  settings.exposes_layers = true;
  const std::pair<Offload, Graph> packed = offloaded(settings);
  const std::vector<Offload::Exposed>& layers = packed.first.exposed;
  if (layers.empty()) return {};
  // Every schedule gives the same int8 results, so the baseline will do.
  const NamedArrays actual =
      link_and_load(compile(packed, {}, testbed_.native_cpu(), {}, Randomness::kRepeating)).run(inputs);
  const NamedArrays expected =
      float_values({std::from_range, layers | std::views::transform(&Offload::Exposed::tensor)}, inputs);
  const std::span got = std::span(actual).last(layers.size());
  std::vector<NodeResult> errors(layers.size());
  parallel_for(layers.size(), [&](std::size_t i) {
    const auto& [tensor, label, node] = layers[i];
    errors[i] = {node, label, compare({packed.second[tensor].name, got[i].array}, expected[i].array, {})};
  });
  return errors;
}

std::optional<Tolerance> int8_tolerance(const LibraryInfo& library, const Notes& on_note) {
  const std::optional<nlohmann::ordered_json> report = cycle_report_of(library);
  if (!report || (*report)["accelerator"]["element"] != "int8" || (*report)["region_count"] == 0 || budget_of(library))
    return std::nullopt;
  on_note(concat("the accelerator computes in int8, so the limit is a relative L2 error of ", kInt8RelL2));
  return Tolerance{.rel_l2 = kInt8RelL2};
}

}  // namespace tilewright
