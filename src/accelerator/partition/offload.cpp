#include "accelerator/partition/offload.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "accelerator/partition/rules.h"
#include "accelerator/partition/sites.h"
#include "accelerator/partition/splice.h"
#include "ir/analysis.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using namespace accelerator;
using Refusals = std::map<const ModelNode*, Refusal>;

double elements_of(const Network& network, TensorId id, const SizeValues& typical) {
  return static_cast<double>(typical_value(product(network.whole_shape(id)), typical));
}

// Without its operations.
Region empty_region(const Lowering& lowering, int number, const SizeValues& typical) {
  const Shape& shape = lowering.region_rows.at(number);
  if (rows_of(shape).is(1)) return {};
  return {.chunks = RegionChunks{lowering.network.chunking().chunk_rows(shape),
                                 std::max<std::int64_t>(typical_value(rows_of(shape), typical), 1)}};
}

// A subgraph counts once.
double macs_of(const Step& step, const Network& network, const SizeValues& typical) {
  double macs = 0;
  for (const Block& block : step.blocks) {
    for (const Step& inner : block.steps) macs += macs_of(inner, network, typical);
  }
  const auto* compute = std::get_if<Compute>(&step.action);
  if (compute == nullptr || network.is_constant(step.outputs[0]) || !is_contraction(compute->body)) return macs;
  return static_cast<double>(
      typical_value(reduced_terms({network.whole_shape(step.outputs[0]), compute->body}), typical));
}

std::vector<Verdict> open_verdicts(const Network& network, const SizeValues& typical) {
  std::vector<Verdict> verdicts;
  for (const ModelNode& node : network.nodes()) {
    Verdict& verdict = verdicts.emplace_back(node.origin);
    for (auto [step, end] = network.steps(node); step < end && network.runs(node); ++step)
      verdict.macs += macs_of(network.graph().main.steps[step], network, typical);
  }
  return verdicts;
}

// Refuses the nodes of regions that the CPU would finish sooner. Returns whether there were any.
bool return_small_regions(const Lowering& lowering, const std::vector<Verdict>& verdicts, const SizeValues& typical,
                          Refusals& refusals) {
  const Network& network = lowering.network;
  std::map<int, double> work;
  std::map<int, std::set<TensorId>> converted;
  for (const auto& [node, region] : lowering.regions) {
    const auto is_outside = [&](const ModelNode* other) { return !lowering.regions.contains(other); };
    for (const TensorId id : network.variables(*node)) {
      if (is_outside(network.producer(id))) converted[region].insert(id);
    }
    for (const TensorId id : node->outputs) {
      if (id < 0) continue;
      if (network.is_output(id) || std::ranges::any_of(network.readers(id), is_outside)) converted[region].insert(id);
      if (rule_for(*node)->work != Work::kView) work[region] += elements_of(network, id, typical);
    }
    work[region] += verdicts[network.position(*node)].macs;
  }
  bool returned = false;
  for (const auto& [region, operations] : work) {
    const double speed = lowering.options.host_speed;
    double cycles = lowering.region_cycles.at(region) * empty_region(lowering, region, typical).repeats();
    for (const TensorId id : converted[region]) cycles += elements_of(network, id, typical) / speed;
    if (cycles < operations / speed) continue;
    const Refusal refusal{
        concat("its region would take about ", std::llround(cycles),
               " cycles with launches and conversions, and the CPU ", std::llround(operations / speed)),
        say("declare a slower CPU with ", Term::kHostSpeed), true};
    for (const auto& [node, own] : lowering.regions) {
      if (own == region) refusals[node] = refusal;
    }
    returned = true;
  }
  return returned;
}

// Of a depthwise layer: its multiplies, or its traffic if that takes longer. The CPU's speed is an ideal too.
double least_cycles(const Layer& layer, const emulator::Hardware& hardware) {
  const std::int64_t multiplies = layer.rows.output * layer.columns.output * layer.rows.taps * layer.columns.taps *
                                  ceil_div(layer.outputs, hardware.dim);
  const std::int64_t lines = layer.rows.input * layer.columns.input * ceil_div(layer.inputs, line_channels(hardware));
  return static_cast<double>(layer.batch * std::max(multiplies, lines * hardware.read_gap));
}

// A depthwise convolution uses only a diagonal of the array, so a fast CPU may finish it sooner, even with the
// conversions at both ends and one more launch. Refuses those, and returns whether there were any.
bool return_depthwise_layers(const Lowering& lowering, const std::vector<Verdict>& verdicts, const SizeValues& typical,
                             Refusals& refusals) {
  const Network& network = lowering.network;
  bool returned = false;
  for (const auto& [node, operation] : lowering.operations) {
    if (!is_a(node, "Conv") || operation.layer->kind != LayerKind::kDiagonal || operation.layer->is_paired) continue;
    const auto runs = static_cast<double>(empty_region(lowering, lowering.regions.at(node), typical).repeats());
    const double cycles = runs * least_cycles(*operation.layer, lowering.hardware);
    const double operations = verdicts[network.position(*node)].macs + elements_of(network, node->inputs[0], typical) +
                              elements_of(network, node->outputs[0], typical);
    const double on_cpu =
        operations / lowering.options.host_speed + runs * static_cast<double>(lowering.hardware.launch);
    if (cycles <= on_cpu) continue;
    refusals[node] = {concat("it is depthwise, and would take at least ", std::llround(cycles),
                             " cycles; the CPU takes ", std::llround(on_cpu), " with conversions and one more launch"),
                      say("declare a slower CPU with ", Term::kHostSpeed), true};
    returned = true;
  }
  return returned;
}

// The number of regions if the accelerator also ran this operator, and the nodes that were refused only because of
// their neighbours.
int regions_with(const std::string& op_type, const Lowering& lowering) {
  const Network& network = lowering.network;
  // Odd in a region, and even on the CPU after it.
  std::map<const ModelNode*, int> levels;
  int regions = 0;
  for (const ModelNode& node : network.nodes()) {
    if (!network.runs(node)) continue;
    int latest = 0;
    for (const TensorId id : network.variables(node)) latest = std::max(latest, levels[network.producer(id)]);
    const auto refusal = lowering.refusals.find(&node);
    const bool is_refused = refusal != lowering.refusals.end();
    if (is_refused && (is_a(&node, op_type) || refusal->second.is_circumstantial)) {
      levels[&node] = latest;
    } else {
      levels[&node] = is_refused ? latest + latest % 2 : latest | 1;
    }
    regions = std::max(regions, (levels[&node] + 1) / 2);
  }
  return regions;
}

std::vector<std::pair<std::string, int>> merging_operators(const Lowering& lowering) {
  std::set<std::string> op_types;
  for (const auto& [node, refusal] : lowering.refusals) {
    if (!refusal.is_circumstantial) op_types.insert(node->origin.op_type);
  }
  const int now = regions_with("", lowering);
  std::vector<std::pair<std::string, int>> merging;
  for (const std::string& op_type : op_types) {
    if (const int fewer = now - regions_with(op_type, lowering); fewer > 0)
      merging.emplace_back(op_type, std::max(static_cast<int>(lowering.region_cycles.size()) - fewer, 1));
  }
  std::ranges::stable_sort(merging, {}, &std::pair<std::string, int>::second);
  return merging;
}

std::vector<Region> regions_of(const Lowering& lowering, const std::vector<Verdict>& verdicts,
                               const SizeValues& typical) {
  std::map<const ModelNode*, int> layer_counts;
  for (const auto& [node, operation] : lowering.operations) ++layer_counts[node];
  std::vector<Region> regions;
  for (const auto& [number, rows] : lowering.region_rows) regions.push_back(empty_region(lowering, number, typical));
  for (const auto& [node, operation] : lowering.operations) {
    Operation& added = regions.at(lowering.regions.at(node) - 1).operations.emplace_back(operation);
    added.macs = verdicts[lowering.network.position(*node)].macs / layer_counts[node];
  }
  return regions;
}

// Whether only arithmetic with constants, such as a batch normalisation's, lies between a convolution and a tensor's
// only reader, which is such arithmetic too.
bool is_inside_convolution(const Network& network, TensorId id) {
  const auto has_constants = [&](const ModelNode* node) {
    const Rule* rule = node != nullptr ? rule_for(*node) : nullptr;
    return rule != nullptr && rule->work == Work::kElementwise && !is_a(node, "Relu") &&
           network.variables(*node).size() == 1 && std::ranges::count(node->inputs, network.variables(*node)[0]) == 1;
  };
  for (; has_constants(network.only_reader(id)); id = network.variables(*network.producer(id))[0]) {
    if (is_a(network.producer(id), "Conv")) return true;
    if (!has_constants(network.producer(id))) return false;
  }
  return false;
}

double share_of(const std::vector<Verdict>& verdicts, double (*weight)(const Verdict&)) {
  double offloaded = 0;
  double total = 0;
  for (const Verdict& verdict : verdicts) {
    if (verdict.device == Device::kAccelerator) offloaded += weight(verdict);
    if (verdict.device != Device::kNone) total += weight(verdict);
  }
  return total > 0 ? offloaded / total : 0;
}

}  // namespace

double Offload::mac_share() const {
  return share_of(verdicts, [](const Verdict& verdict) { return verdict.macs; });
}

double Offload::node_share() const {
  return share_of(verdicts, [](const Verdict&) { return 1.0; });
}

Offload offload(const ImportedModel& model, const OffloadOptions& options, const SizeValues& typical,
                const PriceLayer& price, Graph& graph) {
  const Network network(model, Chunking(model.graph, typical, options.hardware));
  check_filters(network, options);
  Offload result{options.hardware, open_verdicts(network, typical)};
  Refusals refusals;
  for (const ModelNode& node : network.nodes()) {
    if (auto objection = network.runs(node) ? objection_to(node, network, options) : std::nullopt)
      refusals[&node] = *objection;
  }
  OffloadOptions trial = options;
  trial.packs_constants = false;
  for (bool returned = true; returned;) {
    const Lowering draft(network, trial, price, refusals);
    returned = return_depthwise_layers(draft, result.verdicts, typical, refusals) ||
               return_small_regions(draft, result.verdicts, typical, refusals);
  }
  const Lowering lowering(network, options, price, refusals);

  for (const auto& [node, region] : lowering.regions) {
    result.verdicts[network.position(*node)].device = Device::kAccelerator;
    result.verdicts[network.position(*node)].region = region;
  }
  for (const auto& [node, refusal] : lowering.refusals) {
    Verdict& verdict = result.verdicts[network.position(*node)];
    verdict = {verdict.origin, Device::kCpu, 0, verdict.macs, refusal.reason, refusal.fix};
  }
  result.regions = regions_of(lowering, result.verdicts, typical);
  result.sites = sites_of(lowering, result, typical);
  result.unscaled.assign_range(lowering.unscaled);
  result.merging_operators = merging_operators(lowering);

  graph = model.graph;
  for (const auto& [node, operation] : lowering.operations) {
    TensorId id = operation.result;
    // In a QDQ model the layer has also done the rounding and the clamping that follow it.
    const auto converts = [&](const ModelNode* reader) {
      return reader != nullptr && lowering.parameters_of(*reader) && lowering.regions.contains(reader);
    };
    if (is_a(network.only_reader(id), "QuantizeLinear") && converts(network.only_reader(id)))
      id = network.only_reader(id)->outputs[0];
    if (network.type(id) != DType::kFloat32 && !network.readers(id).empty() && converts(network.readers(id).front()))
      id = network.readers(id).front()->outputs[0];
    if (!options.exposes_layers || network.type(id) != DType::kFloat32 ||
        std::ranges::contains(result.exposed, id, &Offload::Exposed::tensor))
      continue;
    result.exposed.push_back({id, operation.label, operation.origins.front().node});
    graph.main.results.push_back(id);
    graph.output_names.push_back(concat("layer ", id));
  }
  splice(lowering, result.regions, graph);
  return result;
}

std::vector<Observed> tensors_to_observe(const ImportedModel& model, const TensorIds& needed) {
  const Network network(model);
  std::set<TensorId> ids;
  std::set<TensorId> feeding;
  std::map<TensorId, int> channel_axes;
  for (const ModelNode& node : network.nodes() | std::views::reverse) {
    const Rule* rule = network.runs(node) ? rule_for(node) : nullptr;
    const bool multiplies = rule != nullptr && rule->work == Work::kProducts;
    if (multiplies || std::ranges::any_of(node.outputs, [&](TensorId id) { return feeding.contains(id); }))
      feeding.insert_range(network.variables(node));
    if (rule == nullptr || !network.has_independent_rows(node)) continue;
    if (multiplies) {
      const auto rank = static_cast<int>(model.graph[node.inputs[0]].type.shape.size());
      const int axis = rule->lower == lower_matrix_product ? rank - 1 : 1;
      if (network.whole_shape(node.inputs[0])[axis].as_integer()) channel_axes[node.inputs[0]] = axis;
    }
    if (rule->work == Work::kView) continue;
    ids.insert_range(network.variables(node));
    ids.insert_range(node.outputs);
  }
  // A tensor that only a Relu or a folded node reads never leaves the accumulator, unless that node is denied.
  std::erase_if(ids, [&](TensorId id) {
    return id < 0 || network.type(id) != DType::kFloat32 || is_a(network.only_reader(id), "Relu") ||
           is_inside_convolution(network, id);
  });
  ids.insert_range(needed);
  std::vector<Observed> observed;
  const auto is_layer_norm = [](const ModelNode* node) { return is_a(node, "LayerNormalization"); };
  for (const TensorId id : ids)
    observed.push_back({id, feeding.contains(id), channel_axes.contains(id) ? channel_axes[id] : -1,
                        std::ranges::contains(needed, id), std::ranges::any_of(network.readers(id), is_layer_norm)});
  return observed;
}

}  // namespace tilewright
