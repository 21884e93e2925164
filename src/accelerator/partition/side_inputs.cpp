// What a transformer adds to its activations: attention masks, and constants such as position embeddings.
#include <algorithm>
#include <cmath>

#include "accelerator/partition/rules.h"
#include "ir/algebra.h"

namespace tilewright::accelerator {
namespace {

// Visits a constant's values with their places in an image of its shape.
void for_each_value(const Array& constant, const Image& image, const std::function<void(std::int64_t, double)>& visit) {
  for (std::int64_t i = 0; i < constant.size(); ++i) {
    std::int64_t position = 0;
    for (std::int64_t axis = std::ssize(image.dims), rest = i; axis-- > 0; rest /= image.dims[axis])
      position += rest % image.dims[axis] * image.strides[axis];
    visit(position, constant.real_at(i));
  }
}

template <typename Element>
Image constant_image(Lowering& lowering, TensorId id, int innermost, float step, double limit) {
  const Dims dims = lowering.network.dims(id);
  Image image{0, 0, dims, dense_strides(dims, order_with_last(dims.size(), innermost)), {step}};
  image.address = lowering.add_constant(element_count(dims) * sizeof(Element), [&](std::span<std::byte> bytes) {
    for_each_value(lowering.network.constant(id), image, [&](std::int64_t position, double value) {
      reinterpret_cast<Element*>(bytes.data())[position] =
          static_cast<Element>(std::lrint(std::isnan(value) ? 0 : std::clamp(value / step, -limit, limit)));
    });
  });
  return image;
}

}  // namespace

Image read_constant(Lowering& lowering, TensorId id, int innermost) {
  const Network& network = lowering.network;
  if (!lowering.hardware.normaliser || network.type(id) != DType::kFloat32)
    refuse("its input '", network.graph()[id].name, "' is a constant, where only an activation can be");
  float largest = 1e-20F;
  for (const float value : network.constant(id).elements<float>()) {
    if (!std::isfinite(value)) refuse("its constant '", network.graph()[id].name, "' holds ", value);
    largest = std::max(largest, std::abs(value));
  }
  return constant_image<std::int8_t>(lowering, id, innermost, largest / 127, 127);
}

bool adds_embeddings(const Lowering& lowering, const ModelNode& sum) {
  const auto is_table = [&](TensorId id) {
    return lowering.network.is_constant(id) &&
           std::ranges::count_if(lowering.network.dims(id), [](std::int64_t extent) { return extent > 1; }) > 1;
  };
  return lowering.hardware.normaliser && lowering.feeds_array(sum) && std::ranges::any_of(sum.inputs, is_table);
}

Image read_mask(Lowering& lowering, TensorId mask, const Dims& dims, int axis, double unit) {
  const Dims own = lowering.network.dims(mask);
  const int innermost = repeated_innermost(own, dims, axis);
  const auto step = static_cast<float>(unit);
  return repeated(lowering.network.is_constant(mask)
                      ? constant_image<std::int32_t>(lowering, mask, innermost, step, kLargestMaskSum)
                      : lowering.read_sums(mask, innermost, step),
                  dims);
}

void refuse_masks(const Lowering& lowering, const ModelNode& sum) {
  const Network& network = lowering.network;
  const auto is_mask = [&](TensorId id) { return !lowering.is_resident(id) && element_count(network.dims(id)) > 1; };
  if (!lowering.is_quantised() || std::ranges::none_of(sum.inputs, is_mask)) return;
  std::set<const ModelNode*> seen;
  for (TensorIds waiting = sum.outputs; !waiting.empty();) {
    const TensorId id = waiting.back();
    waiting.pop_back();
    for (const ModelNode* reader : network.readers(id)) {
      if (is_a(reader, "Softmax"))
        refuse("it may add a mask for node '", reader->origin.node, "', which 8 bits cannot hold");
      const Rule* rule = rule_for(*reader);
      const bool passes_mask_on = rule != nullptr && rule->work != Work::kProducts && rule->work != Work::kNormalising;
      if (passes_mask_on && seen.insert(reader).second) waiting.append_range(reader->outputs);
    }
  }
}

}  // namespace tilewright::accelerator
