// Splits a model between an accelerator and the CPU.
//
// Each node is tried against the table of rules, and becomes layers or gets a reason why not. Layers that need no CPU
// node between them form a region, which is one Call step of the graph. Ordinary stages convert what crosses its edge.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accelerator/emulator/statistics.h"
#include "accelerator/partition/layer.h"
#include "graph/graph.h"
#include "graph/narrow/narrow.h"
#include "graph/narrow/precision.h"
#include "quantise/calibration.h"
#include "quantise/spread.h"
#include "tilewright/error.h"

namespace tilewright {

struct ImportedModel;

struct NodeFilter {
  std::vector<std::string> op_types;
  std::vector<std::string> names;  // Or shell patterns.
};

struct OffloadOptions {
  emulator::Hardware hardware;
  NodeFilter denied;
  NodeFilter allowed;       // If it has entries, every other node is denied.
  bool requantise = false;  // Replace scales of weights that the hardware cannot represent.
  // The CPU's operations in one of the accelerator's cycles, to judge whether a region pays. It is never reported as
  // time.
  double host_speed = 1;
  Scales scales;
  LayerArithmetics choices;               // An error budget's, by the names of sites. The other sites are plain.
  std::map<std::string, Spread> spreads;  // By the names of tensors. Without them, sites have no estimate of noise.
  bool packs_constants = true;            // Without them there is a partition, but nothing to build.
  bool exposes_layers = false;            // Every float result of a layer becomes an output, after the model's own.
};

enum class Device : std::uint8_t { kAccelerator, kCpu, kNone };

struct Verdict {
  Origin origin;
  Device device = Device::kNone;  // None if it is folded or unused.
  int region = 0;                 // From 1.
  double macs = 0;
  Message reason;  // Why it is on the CPU.
  Message fix;     // May be empty.
};

// One launch of a layer.
struct Operation {
  std::shared_ptr<const Layer> layer;
  Operands operands;
  std::vector<Origin> origins;  // The nodes that it is all or a part of.
  std::string label;            // As "Conv+Relu 1x64x56x56".
  double macs = 0;              // Its share of the nodes' multiply-adds, in all chunks at the typical sizes.
  TensorId result = -1;
  bool only_feeds_next = false;  // Nothing but the next operation reads its output, not even the CPU.
};

// A node that has layers of its own, with the nodes fused into them: what an error budget chooses a precision for.
struct Site {
  std::string name;  // That of the node's first output, since nodes need not have names.
  std::string label;
  std::string node;
  const Precision* precision = &kPlainPrecision;  // The one that it got, which may not be the one that was chosen.
  TensorId input = -1;
  TensorId result = -1;
  double macs = 0;
  // Estimates at the typical sizes, with the declared speed of the CPU.
  double cycles = 0;         // With the conversions of a wide layer.
  double cpu_cycles = 0;     // If the CPU did it instead.
  double operand_noise = 0;  // See noise.h.
  // Unless the result leaves the accelerator unrounded:
  float result_step = 0;
  double result_noise = 0;
};

// What a library calls the step that runs a region.
inline constexpr std::string_view kRegionLabel = "EmulatedRegion";

// How a region repeats if its sizes vary. See chunks.h.
struct RegionChunks {
  std::int64_t rows = 1;          // Of one chunk.
  std::int64_t typical_rows = 1;  // Of all chunks.
};

// Its layers, memory and tensors are those of one chunk.
struct Region {
  std::vector<Operation> operations;
  std::optional<RegionChunks> chunks;
  std::int64_t memory_bytes = 0;
  std::int64_t input_bytes = 0;
  std::int64_t output_bytes = 0;
  Array constants;  // What memory holds from address 0 on.
  std::vector<emulator::Tensor> inputs;
  std::vector<emulator::Tensor> outputs;
  // A constant of the graph that a build replaces with the operations' packed streams, each after its 8-byte length.
  TensorId streams = -1;

  // How often it runs at the typical sizes.
  std::int64_t repeats() const { return chunks ? (chunks->typical_rows + chunks->rows - 1) / chunks->rows : 1; }
};

struct Offload {
  struct Exposed {
    TensorId tensor = -1;
    std::string label;
    std::string node;
  };

  emulator::Hardware hardware;
  std::vector<Verdict> verdicts;  // One for each node.
  std::vector<Region> regions;
  std::vector<Site> sites;
  TensorIds unscaled;  // Tensors that need a scale and have none. Then there is nothing to build.
  std::vector<Exposed> exposed;
  // The operators that would leave fewer regions if the accelerator ran them, with that count. The fewest first.
  std::vector<std::pair<std::string, int>> merging_operators;

  double mac_share() const;
  double node_share() const;
};

// The cycles that a layer would roughly take, or nothing if it cannot fit.
using PriceLayer = std::function<std::optional<double>(const Layer&)>;

// Returns the partition, and makes `graph` the model's graph with the regions in place of their nodes. `typical` is for
// sizing chunks and counting the work of nodes with symbolic sizes. Throws InputError for an entry of a list that
// matches nothing.
Offload offload(const ImportedModel& model, const OffloadOptions& options, const SizeValues& typical,
                const PriceLayer& price, Graph& graph);

// The `needed` tensors, and those that other hardware, or other allow and deny lists, may need.
std::vector<Observed> tensors_to_observe(const ImportedModel& model, const TensorIds& needed);

struct SupportedOperator {
  std::string op_type;
  std::string how;  // With its limits.
};

// From the rules themselves.
std::vector<SupportedOperator> accelerated_operators(const emulator::Hardware& hardware);

}  // namespace tilewright
