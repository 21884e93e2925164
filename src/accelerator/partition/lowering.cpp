// The walk over the nodes, and the memory that their layers share.
#include "accelerator/partition/lowering.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "accelerator/partition/rules.h"
#include "ir/algebra.h"

namespace tilewright::accelerator {
namespace {

std::string label_of(const std::vector<Origin>& origins, const Dims& dims) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> operators;
  for (const auto& [node, op_type] : origins) {
    const bool says_little = !operators.empty() && op_type.ends_with("uantizeLinear");
    if (!says_little && !std::ranges::contains(operators, op_type) && operators.size() < kMostNamed)
      operators.push_back(op_type);
  }
  return concat(join(operators, "+"), " ", join(dims, "x"));
}

}  // namespace

Dims dense_strides(const Dims& dims, const AxisOrder& order) {
  Dims strides(dims.size());
  std::int64_t stride = 1;
  for (const int axis : order | std::views::reverse) strides[axis] = std::exchange(stride, stride * dims[axis]);
  return strides;
}

Placement placement_of(const Network& network, TensorId id, const Image& image) {
  Expr position = 0;
  for (std::size_t axis = 0; const Expr& index : axes_of(network.graph()[id].type.shape))
    position = position + index * image.strides[axis++];
  return {image.address, position, image.quantisation};
}

const Precision& precision_for(const ModelNode& node, const Network& network, const OffloadOptions& options) {
  const auto chosen = node.outputs[0] < 0 ? options.choices.end() : options.choices.find(site_of(network, node));
  const Precision* precision = chosen == options.choices.end() ? nullptr : find_precision(chosen->second.arithmetic);
  return precision != nullptr ? *precision : kPlainPrecision;
}

AxisOrder order_with_last(std::size_t rank, int innermost) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + innermost, order.begin() + innermost + 1, order.end());
  return order;
}

Image Image::sliced(std::size_t axis, std::int64_t first, std::int64_t count, std::int64_t step) const {
  Image part = *this;
  part.offset += first * strides[axis];
  part.dims[axis] = count;
  part.strides[axis] *= step;
  return part;
}

AxisOrder Image::order() const {
  AxisOrder order = order_with_last(dims.size(), static_cast<int>(dims.size()) - 1);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return std::pair(dims[axis] == 1, strides[axis]); });
  return order;
}

Lowering::Lowering(const Network& network, const OffloadOptions& options, const PriceLayer& price,
                   std::map<const ModelNode*, Refusal> refusals)
    : network(network),
      options(options),
      hardware(options.hardware),
      refusals(std::move(refusals)),
      phases(network.graph().tensors.size()),
      step_phases(network.graph().main.steps.size()),
      price_(price),
      feeds_array_(network.nodes().size()) {
  for (const ModelNode& node : network.nodes() | std::views::reverse) {
    for (const TensorId id : node.outputs) {
      if (id < 0) continue;
      for (const ModelNode* reader : network.readers(id)) {
        if (precision_for(*reader, network, options).is_wide) continue;  // It reads from the CPU.
        if (is_open(reader) && (rule_for(*reader)->work == Work::kProducts || feeds_array(*reader)))
          feeds_array_[network.position(node)] = true;
      }
    }
  }
  for (const ModelNode& node : network.nodes()) {
    if (is_open(&node)) try_node(node);
    assign_phases(node);
  }
}

bool Lowering::is_open(const ModelNode* node) const {
  return node != nullptr && network.runs(*node) && !refusals.contains(node) && !regions.contains(node);
}

bool Lowering::wants_wide() const {
  const auto is_rounded_already = [&](TensorId id) {
    return network.is_constant(id) ? is_a(network.maker(id), "DequantizeLinear") : given_quantisation(id).has_value();
  };
  const bool transposes_activation = attribute<std::int64_t>(node(), "transA") != 0 ||
                                     (is_a(&node(), "Gemm") && !network.is_constant(node().inputs[1]));
  return wanted_precision().is_wide && !transposes_activation && !network.is_constant(node().inputs[0]) &&
         std::ranges::none_of(std::span(node().inputs).first(2), is_rounded_already);
}

const ModelNode* Lowering::waiting_pad(const ModelNode& node) const {
  if (!is_a(&node, "Conv") && !is_a(&node, "AveragePool")) return nullptr;
  const ModelNode* pad = network.producer(node.inputs[0]);
  const bool waits = is_a(pad, "Pad") && refusals.contains(pad) && refusals.at(pad).is_circumstantial;
  return waits && network.only_reader(node.inputs[0]) == &node ? pad : nullptr;
}

void Lowering::try_node(const ModelNode& node) {
  const Rule& rule = *rule_for(node);
  const std::size_t first_operation = operations.size();
  const std::size_t upload_count = uploads.size();
  const std::set<TensorId> unscaled_before = unscaled;
  absorbed_ = {&node};
  placed_.clear();
  region_ = 1;
  placed_sums_.reset();
  outcome_ = {};
  try {
    const TensorIds& inputs = network.variables(node);
    const auto is_here = [&](TensorId id) {
      const ModelNode* pad = waiting_pad(node);
      return is_resident(pad != nullptr ? pad->inputs[0] : id);
    };
    const auto elsewhere = std::ranges::find_if_not(inputs, is_here);
    if (rule.work != Work::kProducts && elsewhere != inputs.end() &&
        !(feeds_array(node) && std::ranges::any_of(inputs, is_here))) {
      throw Refusal{concat("its input '", network.graph()[*elsewhere].name, "' is on the CPU, and ",
                           rule.work == Work::kView ? "so it costs nothing there" : "moving that would cost more"),
                    "", true};
    }
    rule.lower(*this, node);
    commit(node, first_operation);
  } catch (Refusal& refusal) {
    refusals[&node] = std::move(refusal);
    operations.resize(first_operation);
    uploads.resize(upload_count);
    unscaled = unscaled_before;
  }
}

// A region repeats as a whole, so its layers all have the same rows. The node joins the first such region that it can.
void Lowering::choose_region() {
  Expr rows = placed_sums_ ? rows_of(network.whole_shape(node().outputs[0])) : 1;
  for (const auto& [id, placement] : placed_) {
    if (!network.is_static(id)) rows = rows_of(network.whole_shape(id));
  }
  while (region_rows.try_emplace(region_, Shape{rows}).first->second != Shape{rows}) ++region_;
}

void Lowering::commit(const ModelNode& node, std::size_t first_operation) {
  choose_region();
  std::vector<Origin> origins;
  for (const ModelNode* part : absorbed_) {
    refusals.erase(part);
    regions[part] = region_;
    origins.push_back(part->origin);
  }
  for (auto& [id, placement] : placed_) {
    phases[id] = region_;
    placements[id] = std::move(placement);
  }
  if (placed_sums_) {
    phases[node.outputs[0]] = region_;
    wide_results[node.outputs[0]] = *std::move(placed_sums_);
  }
  for (auto& [owner, operation] : std::span(operations).subspan(first_operation)) {
    owner = &node;
    operation.origins = origins;
    operation.label = label_of(origins, network.dims(operation.result));
    outcome_.result = operation.result;
    outcome_.label = operation.label;
  }
  if (operations.size() > first_operation) outcomes[&node] = outcome_;
  region_cycles[region_] += outcome_.cycles;
}

// A dependence through a size has no tensor, so steps that bind, check or use sizes keep their order.
void Lowering::assign_phases(const ModelNode& node) {
  for (auto [position, end] = network.steps(node); position < end; ++position) {
    const Step& step = network.graph().main.steps[position];
    const auto* compute = std::get_if<Compute>(&step.action);
    int& phase = step_phases[position];
    if (compute != nullptr && (is_resident(step.outputs[0]) || wide_results.contains(step.outputs[0]))) {
      phase = phases[step.outputs[0]];
      continue;
    }
    for (const TensorId id : all_inputs(step)) phase = std::max(phase, phases[id]);
    if (compute == nullptr || compute->body->contains(Op::kSize) || !network.is_static(step.outputs[0]))
      phase = std::max(phase, barrier_);
    if (compute == nullptr) barrier_ = phase;
    for (const TensorId id : step.outputs) phases[id] = phase;
  }
}

std::uint64_t Lowering::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return (buffers.size() - 1) << kOffsetBits;
}

std::uint64_t Lowering::add_constant(std::int64_t bytes, const std::function<void(std::span<std::byte>)>& fill) {
  Buffer buffer{bytes, true, std::vector<std::byte>(options.packs_constants ? bytes : 0)};
  if (options.packs_constants) fill(buffer.contents);
  return add_buffer(std::move(buffer));
}

std::uint64_t Lowering::add_sums(std::int64_t count) {
  return add_buffer({.bytes = count * emulator::kSumBytes, .holds_sums = true});
}

// Layers that read one tensor share its steps.
TensorId Lowering::add_host_tensor(HostTensor tensor) {
  const auto is_same = [wanted = std::get_if<Stage>(&tensor.source)](const HostTensor& other) {
    const auto* stage = std::get_if<Stage>(&other.source);
    return wanted != nullptr && stage != nullptr && stage->shape == wanted->shape && stage->body == wanted->body;
  };
  const std::size_t position = std::ranges::find_if(host_tensors, is_same) - host_tensors.begin();
  if (position == host_tensors.size()) host_tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(network.graph().tensors.size() + position);
}

Image Lowering::allocate(const Dims& dims, const AxisOrder& order, Quantisation quantisation) {
  return {add_buffer({element_count(dims) * hardware.element_bytes()}), 0, dims, dense_strides(dims, order),
          quantisation};
}

Image Lowering::write(TensorId id, const AxisOrder& order, Quantisation quantisation) {
  const Image image = allocate(network.dims(id), order, quantisation);
  place(id, placement_of(network, id, image));
  return image;
}

void Lowering::place(TensorId id, Placement placement) { placed_[id] = std::move(placement); }

const Placement& Lowering::use(TensorId id) {
  region_ = std::max(region_, phases[id]);
  return placements.at(id);
}

std::optional<Image> Lowering::resident_image(TensorId id) {
  if (!is_resident(id)) return std::nullopt;
  const Placement& placement = use(id);
  Image image{.address = placement.address, .dims = network.dims(id), .quantisation = placement.quantisation};
  Expr rest = placement.position;
  for (const Expr& index : axes_of(network.graph()[id].type.shape)) {
    const std::optional<Expr> stride = index.is(0) ? Expr(0) : stride_along(rest, index);
    if (!stride || stride->as_integer().value_or(-1) < 0) return std::nullopt;
    image.strides.push_back(*stride->as_integer());
    rest = rest - index * *stride;
  }
  image.offset = rest.as_integer().value();
  return image;
}

Image Lowering::read(TensorId id, int innermost) {
  const Dims dims = network.dims(id);
  if (const std::optional<Image> image = resident_image(id);
      image && (dims[innermost] == 1 || image->strides[innermost] == 1))
    return *image;
  if (network.is_constant(id)) return read_constant(*this, id, innermost);
  if (!is_resident(id)) return upload(id, innermost, smoothed(id, quantisation_of(id), innermost), std::nullopt);
  blame_views(id, innermost);
  return upload(id, innermost, placements.at(id).quantisation, std::nullopt);
}

Image Lowering::upload(TensorId id, int innermost, const Quantisation& quantisation,
                       const std::optional<Expr>& element) {
  region_ = std::max(region_, phases[id] + 1);
  const Dims dims = network.dims(id);
  const AxisOrder order = order_with_last(dims.size(), innermost);
  auto upload = std::ranges::find_if(uploads, [&](const Upload& other) {
    return other.tensor == id && other.order == order && other.element == element;
  });
  if (upload == uploads.end()) {
    const bool holds_sums = element && element->type() == DType::kInt32;
    const std::uint64_t address = holds_sums ? add_sums(element_count(dims)) : allocate(dims, order, {}).address;
    upload = uploads.insert(upload, {id, order, quantisation, address, element});
  }
  return {upload->address, 0, dims, dense_strides(dims, order), upload->quantisation};
}

Image Lowering::read_sums(TensorId id, int innermost, float unit) {
  const Expr value = load(DType::kFloat32, id, axes_of(network.whole_shape(id)));
  return upload(id, innermost, {unit},
                cast(DType::kInt32, clamp(unary(Op::kRound, value / unit), -kLargestMaskSum, kLargestMaskSum)));
}

// The CPU's layout conversion does the work of the views that lead to a tensor, so they are reported as on the CPU.
void Lowering::blame_views(TensorId id, int innermost) {
  const Refusal refusal{concat("node '", absorbed_.front()->origin.node, "' needs axis ", innermost, " of '",
                               network.graph()[id].name, "' contiguous, and the accelerator cannot transpose")};
  for (const ModelNode* node = network.producer(id); regions.contains(node) && rule_for(*node)->work == Work::kView;
       node = network.producer(node->inputs[0])) {
    if (rule_for(*node)->lower == lower_view) refusals[node] = refusal;
  }
}

Strides Lowering::bind(std::uint64_t& operand, const Image& image, std::array<int, 3> axes) const {
  const std::int64_t bytes =
      buffers[buffer_of(image.address)].holds_sums ? emulator::kSumBytes : hardware.element_bytes();
  operand = image.address + image.offset * bytes;
  const auto stride = [&](int axis) { return axis < 0 || image.dims[axis] == 1 ? 0 : image.strides[axis]; };
  return {.batch = stride(axes[0]),
          .row = stride(axes[1]),
          .column = stride(axes[2]),
          .skew = image.offset % std::max<std::int64_t>(hardware.line_bytes / bytes, 1)};
}

void Lowering::add(Draft draft, const Epilogue& epilogue) {
  if (!draft.layer.stores_sums) add_store_constants(draft, epilogue);
  const auto layer = std::make_shared<const Layer>(simplified(draft.layer));
  const std::optional<double> cycles = price_(*layer);
  if (!cycles) {
    throw Refusal{concat("not even its smallest tile fits twice into ", hardware.scratchpad_rows(),
                         " scratchpad rows and ", hardware.accumulator_rows(), " accumulator rows, at a stride of ",
                         layer->rows.stride, "x", layer->columns.stride),
                  "use hardware with larger memories"};
  }
  outcome_.cycles += *cycles;
  operations.emplace_back(nullptr,
                          Operation{.layer = layer, .operands = std::move(draft.operands), .result = epilogue.result});
}

std::pair<LayerAxis, LayerAxis> windows_of(const Network& network, const ModelNode& node, const Dims& taps) {
  const Dims input = network.dims(node.inputs[0]);
  const Dims output = network.dims(node.outputs[0]);
  const auto padding = attribute<std::string>(node, "auto_pad");
  const auto window = [&](std::size_t axis) {
    const auto listed = [&](std::string_view name, std::int64_t otherwise) {
      const auto values = attribute<Dims>(node, name);
      return values.empty() ? otherwise : values[axis];
    };
    LayerAxis result{input[2 + axis], output[2 + axis], taps[axis], listed("strides", 1), listed("dilations", 1)};
    const std::int64_t needed =
        std::max<std::int64_t>(result.position(result.output - 1, result.taps - 1) + 1 - result.input, 0);
    result.before = padding == "SAME_UPPER"   ? needed / 2
                    : padding == "SAME_LOWER" ? (needed + 1) / 2
                    : padding == "VALID"      ? 0
                                              : listed("pads", 0);
    return result;
  };
  return {taps.size() == 1 ? LayerAxis{} : window(0), window(taps.size() - 1)};
}

}  // namespace tilewright::accelerator
