// Activations as matrices: how a product reads one, and the rule for a product of two.
#include <algorithm>
#include <utility>

#include "accelerator/partition/rules.h"
#include "accelerator/partition/wide.h"

namespace tilewright::accelerator {
namespace {

// With the batch axes of the product, along which it may repeat.
Image broadcast_matrices(Image image, const Dims& product) {
  image.dims.insert(image.dims.begin(), product.size() - image.dims.size(), 1);
  image.strides.insert(image.strides.begin(), product.size() - image.strides.size(), 0);
  for (std::size_t axis = 0; axis + 2 < product.size(); ++axis) {
    if (std::exchange(image.dims[axis], product[axis]) == 1) image.strides[axis] = 0;
  }
  return image;
}

// Whether its rows, rather than its columns, are contiguous.
bool lies_transposed(const Image& matrix) { return matrix.dims.back() > 1 && matrix.strides.back() != 1; }

// A batched GEMM, whose second operand acts as the weights. The longest batch axis gives the groups, and each index of
// the others a layer of its own. `draft` says what becomes of the sums.
void multiply_batches(Lowering& lowering, Draft draft, const Image& a, const Image& b, const Image& output,
                      const Epilogue& epilogue) {
  const Dims& dims = output.dims;
  const int rows = static_cast<int>(dims.size()) - 2;
  const std::span batch = std::span(dims).first(rows);
  const auto grouped = std::ranges::max_element(batch) - batch.begin();
  Layer& layer = draft.layer;
  layer.groups = batch.empty() ? 1 : batch[grouped];
  layer.columns = LayerAxis::plain(dims[rows]);
  layer.inputs = a.dims.back();
  layer.outputs = dims.back();
  const std::int64_t count = element_count({batch.begin(), batch.end()}) / layer.groups;
  if (count > kMostLayersPerNode)
    refuse("its batch axes would take ", count, " layers, and the most is ", kMostLayersPerNode);
  for (std::int64_t index = 0; index < count; ++index) {
    const auto bind = [&](std::uint64_t& operand, Image image) {
      for (std::int64_t axis = 0, rest = index; axis < rows; ++axis) {
        if (axis != grouped) image = image.sliced(axis, std::exchange(rest, rest / dims[axis]) % dims[axis], 1);
      }
      Strides strides = lowering.bind(operand, image, {-1, -1, rows});
      strides.group = batch.empty() ? 0 : image.strides[grouped];
      return strides;
    };
    layer.input = bind(draft.operands.input, a);
    layer.weights = bind(draft.operands.weights, b);
    layer.output = bind(draft.operands.output, output);
    transpose_input_if_needed(layer, a);
    layer.transposes_weights = lies_transposed(b);
    if (layer.transposes_weights) layer.weights.column = b.strides.back();
    lowering.add(draft, epilogue);
  }
}

}  // namespace

Image read_matrix(Lowering& lowering, TensorId id, bool transposes, bool may_lie_transposed) {
  const auto rank = static_cast<int>(lowering.network.dims(id).size());
  int innermost = transposes ? 0 : rank - 1;
  if (may_lie_transposed && lowering.hardware.transposer && rank > 1) {
    const int other = transposes ? 1 : rank - 2;
    const std::optional<Image> image = lowering.resident_image(id);
    if (image && image->dims[other] > 1 && image->strides[other] == 1) innermost = other;
  }
  Image image = lowering.read(id, innermost);
  if (transposes) {
    std::ranges::reverse(image.dims);
    std::ranges::reverse(image.strides);
  }
  return image;
}

void transpose_input_if_needed(Layer& layer, const Image& input) {
  layer.transposes_input = lies_transposed(input);
  if (layer.transposes_input) layer.input.column = input.strides.back();
}

void multiply_activations(Lowering& lowering, const ModelNode& node) {
  const Network& network = lowering.network;
  if (std::min(network.dims(node.inputs[0]).size(), network.dims(node.inputs[1]).size()) < 2)
    refuse("it multiplies a vector by an activation");
  if (input_of(node, 2) >= 0) refuse("it adds a bias to a product of two activations");
  const Dims dims = network.dims(node.outputs[0]);
  if (lowering.wants_wide()) {
    return add_wide_matrix_product(lowering, node, [&](const Image& a, const Image& b, const Image& sums) {
      multiply_batches(lowering, {{.stores_sums = true}}, broadcast_matrices(a, dims), broadcast_matrices(b, dims),
                       sums, {.result = node.outputs[0]});
    });
  }
  const auto operand = [&](std::size_t position, std::string_view transposes, bool may_lie_transposed) {
    return broadcast_matrices(read_matrix(lowering, node.inputs[position],
                                          attribute<std::int64_t>(node, transposes) != 0, may_lie_transposed),
                              dims);
  };
  // There is one transposer, which attention needs for its keys.
  const Image b = operand(1, "transB", true);
  const Image a = operand(0, "transA", !lies_transposed(b));
  if (a.quantisation.zero != 0 || b.quantisation.zero != 0) {
    throw Refusal{concat("its operands have the zero points ", a.quantisation.zero, " and ", b.quantisation.zero,
                         " in int8, and a product of two activations can have none"),
                  "quantise its operands symmetrically"};
  }
  // Keeping the second operand's axis order interleaves attention's heads again, as the output projection reads them.
  const int columns = static_cast<int>(dims.size()) - 1;
  AxisOrder order = b.order();
  std::erase(order, columns);
  order.push_back(columns);
  const auto multiply = [&](const Image& first, const Image& output, const Epilogue& store) {
    const double alpha = attribute(node, "alpha", 1.0F);
    multiply_batches(lowering, {.sums = {{alpha * first.quantisation.scale * b.quantisation.scale}}}, first, b, output,
                     store);
  };
  if (const auto parts = split_probabilities(lowering, node.inputs[0], a, node.outputs[0]))
    return average_by_parts(lowering, node, *parts, b.quantisation, order, multiply);
  const Epilogue epilogue = lowering.epilogue(node.outputs[0]);
  multiply(a, lowering.write(epilogue.result, order, epilogue.quantisation), epilogue);
}

}  // namespace tilewright::accelerator
