// The state with which rules turn nodes into layers: tensors' memory layouts, their scales, and what may be fused.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "accelerator/partition/network.h"
#include "accelerator/partition/offload.h"
#include "support/error.h"

namespace tilewright::accelerator {

// Thrown by a rule to leave its node on the CPU.
struct Refusal {
  Message reason;
  Message fix;
  bool is_circumstantial = false;  // The node is supported, and is on the CPU only because of its neighbours.
};

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... reason) {
  throw Refusal{concat(reason...)};
}

// An element q stands for (q - zero) * scale. A uint8 tensor is stored as int8, minus 128.
struct Quantisation {
  float scale = 1;
  std::int32_t zero = 0;
  bool is_given = false;  // By the model, and not by calibration.
  // If it is smoothed: a constant of the host with a further factor for each channel, and the channels' axis.
  TensorId gains = -1;
  int channel_axis = -1;
  bool operator==(const Quantisation&) const = default;
};

// Until memory is planned, an address holds a buffer's number in its high bits and an offset. No buffer is number 0.
inline constexpr int kOffsetBits = 40;
inline std::size_t buffer_of(std::uint64_t address) { return address >> kOffsetBits; }

struct Buffer {
  std::int64_t bytes = 0;
  bool is_constant = false;
  std::vector<std::byte> contents;
  bool holds_sums = false;  // As int32, and not elements.
};

// A tensor in the accelerator's memory. Views cost nothing, since they only change `position`.
struct Placement {
  std::uint64_t address = 0;
  Expr position;  // Of the element at the axes i0, i1, ...
  Quantisation quantisation;
};

using AxisOrder = std::vector<int>;  // In memory, outermost first.

// A tensor that the CPU converts for the accelerator.
struct Upload {
  TensorId tensor = -1;
  AxisOrder order;
  Quantisation quantisation;
  std::uint64_t address = 0;
  std::optional<Expr> element;  // Over the tensor's axes, if a rule has its own rounding. An int32 is a sum.
};

// A tensor that the model lacks, and that conversions read. The ids of these follow the model's.
struct HostTensor {
  std::variant<Array, Stage> source;
  TensorId after = -1;  // The model's tensor that a stage reads.
};

// A tensor that the CPU makes from unrounded sums: (the sum of the passes, each times its share + offset) * unit +
// bias.
struct WideResult {
  struct Pass {
    std::uint64_t address = 0;
    float share = 1;
  };
  std::vector<Pass> passes;
  Dims strides;
  Expr offset = 0.0F;  // Over the tensor's axes, like the next two.
  Expr unit;
  Expr bias = 0.0F;
};

// What became of a node that has layers.
struct Outcome {
  const Precision* precision = &kPlainPrecision;
  std::optional<double> noise;  // Of its operands, if its rule estimates that.
  double cycles = 0;            // For one chunk.
  TensorId result = -1;
  std::string label;
};

// A mask saturates here. That is far past where exp gives 0, and two sums still differ by less than 2^31.
inline constexpr float kLargestMaskSum = 1 << 29;

// A placement that is strided: its position is affine in the indices.
struct Image {
  std::uint64_t address = 0;
  std::int64_t offset = 0;  // In elements, like the strides.
  Dims dims;
  Dims strides;
  Quantisation quantisation;

  // Every `step`th of the elements along an axis, `count` of them from `first` on.
  Image sliced(std::size_t axis, std::int64_t first, std::int64_t count, std::int64_t step = 1) const;
  AxisOrder order() const;
};

// Element-wise nodes that together are a function of one tensor.
struct Chain {
  Nodes nodes;
  TensorId source = -1;
  TensorId result = -1;
};

// x * gain + shift, with one of each for every channel.
struct Affine {
  std::vector<double> gains;
  std::vector<double> shifts;

  static Affine identity(std::size_t channels) {
    return {std::vector<double>(channels, 1), std::vector<double>(channels)};
  }
};

// The operations that are fused into a layer's store.
struct Epilogue {
  TensorId result = -1;
  Quantisation stored;  // What the store rounds to. It differs from the result's if a lookup table follows.
  Quantisation quantisation;
  std::optional<Affine> affine;
  std::optional<Image> addend;
  bool relu = false;
  std::optional<Chain> table;
  std::optional<Pool> pool;
};

struct Fusible {
  int channel_axis = -1;  // If given, per-channel affine nodes can fuse, and in float32 a residual addend.
  bool pool = false;
};

// How to dequantise a layer's accumulators: sum * unit + offset. There is one of each, or one for each channel.
struct Sums {
  std::vector<double> units{1};
  std::vector<double> offsets;  // Or none.
};

// A layer under construction. The rule fills in `input` and the layer's shape.
struct Draft {
  Layer layer;
  Operands operands;
  Sums sums;
};

inline const std::string& site_of(const Network& network, const ModelNode& node) {
  return network.graph()[node.outputs[0]].name;
}
// What an error budget has chosen for a node.
const Precision& precision_for(const ModelNode& node, const Network& network, const OffloadOptions& options);

class Lowering {
 public:
  // The nodes of `refusals` stay on the CPU.
  Lowering(const Network& network, const OffloadOptions& options, const PriceLayer& price,
           std::map<const ModelNode*, Refusal> refusals);

  const Network& network;
  const OffloadOptions& options;
  const emulator::Hardware& hardware;
  bool is_quantised() const { return hardware.element == emulator::Element::kInt8; }
  bool has_tables() const { return is_quantised() && hardware.extensions; }

  // Whether a node has been neither assigned to a region nor refused.
  bool is_open(const ModelNode* node) const;
  bool is_resident(TensorId id) const { return placements.contains(id); }
  // Whether a convolution or a product depends on the node, with only supported nodes in between.
  bool feeds_array(const ModelNode& node) const { return feeds_array_[network.position(node)]; }
  // The Pad before a node, if it was deferred in order to fold it into that node's padding.
  const ModelNode* waiting_pad(const ModelNode& node) const;
  // The node that is being lowered, and what an error budget has chosen for it.
  const ModelNode& node() const { return *absorbed_.front(); }
  const Precision& wanted_precision() const { return precision_for(node(), network, options); }
  // Whether that is wide, and the node's operands are not a QDQ model's, which are exact already.
  bool wants_wide() const;
  // A rule tells what it has done instead of plain int8, and what that will cost.
  void report(const Precision& precision, double noise) { outcome_ = {&precision, noise, outcome_.cycles}; }
  // Fuses another node into the current one's layers.
  void absorb(const ModelNode& node) { absorbed_.push_back(&node); }

  // A tensor with `innermost` contiguous. The CPU converts it unless it has that layout already.
  Image read(TensorId id, int innermost);
  // The same for a tensor of the CPU, as int32 multiples of `unit`.
  Image read_sums(TensorId id, int innermost, float unit);
  // A tensor that the CPU rounds by this formula (see Upload::element), wherever it is now.
  Image upload(TensorId id, int innermost, const Quantisation& quantisation, const std::optional<Expr>& element);
  // A tensor in its present layout, if it is in the accelerator's memory and strided.
  std::optional<Image> resident_image(TensorId id);
  // Dense memory for an intermediate result, and for a tensor of the graph.
  Image allocate(const Dims& dims, const AxisOrder& order, Quantisation quantisation);
  Image write(TensorId id, const AxisOrder& order, Quantisation quantisation);
  void place(TensorId id, Placement placement);
  // The node's result is left to the CPU.
  void place_sums(WideResult result) { placed_sums_ = std::move(result); }
  std::uint64_t add_sums(std::int64_t count);
  TensorId add_host_tensor(HostTensor tensor);
  const Placement& use(TensorId id);
  std::uint64_t add_constant(std::int64_t bytes, const std::function<void(std::span<std::byte>)>& fill);
  // Sets an operand of a layer whose pixels are the axes (batch, row, column) of an image. An absent one is negative.
  Strides bind(std::uint64_t& operand, const Image& image, std::array<int, 3> axes) const;
  void add(Draft draft, const Epilogue& epilogue);

  // From the model's QDQ nodes, or else from calibration.
  Quantisation quantisation_of(TensorId id);
  std::optional<Quantisation> given_quantisation(TensorId id) const;
  // With gains, if the tensor's readers want them.
  Quantisation smoothed(TensorId id, Quantisation quantisation, int channel_axis);
  std::span<const float> gains_of(const Quantisation& quantisation) const;
  // Of a QuantizeLinear or a DequantizeLinear with one scale and 8 bits.
  std::optional<Quantisation> parameters_of(const ModelNode& node) const;

  // Fuses as many of the nodes after a tensor as a store can do.
  Epilogue epilogue(TensorId id, Fusible fusible = {});
  // The longest chain from a tensor. It holds `first` if that is given, and else all readers of the tensor.
  // `may_end`, if it is given, must accept its result.
  std::optional<Chain> chain_from(TensorId source, const ModelNode* first = nullptr,
                                  const std::function<bool(TensorId)>& may_end = {}) const;
  std::optional<Affine> affine_of(const ModelNode& node, int channel_axis) const;

  // The outcome.
  std::map<const ModelNode*, Refusal> refusals;
  std::map<const ModelNode*, int> regions;  // Of the nodes on the accelerator.
  std::vector<Buffer> buffers{1};
  std::vector<Upload> uploads;
  std::vector<HostTensor> host_tensors;
  std::map<TensorId, Placement> placements;
  std::map<TensorId, WideResult> wide_results;
  std::map<const ModelNode*, Outcome> outcomes;
  std::vector<std::pair<const ModelNode*, Operation>> operations;  // With the nodes whose rules made them.
  std::map<int, double> region_cycles;                             // For one chunk.
  std::map<int, Shape> region_rows;  // A shape with the rows of the region's tensors. See chunks.h.
  std::set<TensorId> unscaled;
  // By tensor, and by step of the main block: the last region that has to run first, or zero.
  std::vector<int> phases;
  std::vector<int> step_phases;

 private:
  void try_node(const ModelNode& node);
  void commit(const ModelNode& node, std::size_t first_operation);
  void choose_region();
  void assign_phases(const ModelNode& node);
  std::uint64_t add_buffer(Buffer buffer);
  void blame_views(TensorId id, int innermost);
  bool fuse_affine(Epilogue& epilogue, int channel_axis);
  void fuse_addend(Epilogue& epilogue, int channel_axis);
  void fuse_pool(Epilogue& epilogue);
  void fuse_smoothing(Epilogue& epilogue, int channel_axis);
  void add_store_constants(Draft& draft, const Epilogue& epilogue);

  const PriceLayer& price_;
  std::vector<bool> feeds_array_;
  int barrier_ = 0;  // The phase of the last step that may bind or check a size.

  // Of the node that is being tried.
  Nodes absorbed_;
  std::map<TensorId, Placement> placed_;
  std::optional<WideResult> placed_sums_;
  int region_ = 1;
  Outcome outcome_;
};

Dims dense_strides(const Dims& dims, const AxisOrder& order);
// Of a tensor that fills an image.
Placement placement_of(const Network& network, TensorId id, const Image& image);

// The axes in their order, but for one that goes last.
AxisOrder order_with_last(std::size_t rank, int innermost);

// ReLU must clamp at the zero point. A store can clamp only at 0 (its ReLU) or at -128 (saturation).
inline bool suits_relu(const Quantisation& quantisation) { return quantisation.zero == 0 || quantisation.zero == -128; }

// The window of a convolution or a pool along its two last axes. With one spatial axis, there is a single row.
std::pair<LayerAxis, LayerAxis> windows_of(const Network& network, const ModelNode& node, const Dims& taps);

}  // namespace tilewright::accelerator
