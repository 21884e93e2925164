#include "accelerator/partition/conversions.h"

namespace tilewright::accelerator {
namespace {

Expr to_element(const Lowering& lowering, Expr value, const Quantisation& quantisation) {
  if (value.type() == DType::kUInt8) {
    value = cast(DType::kInt32, value) - 128;
  } else if (lowering.is_quantised() && is_float(value.type())) {
    const Expr steps = unary(Op::kRound, value / quantisation.scale);
    value = clamp(steps + static_cast<float>(quantisation.zero), -128.0F, 127.0F);
  }
  return cast(element_type(lowering), value);
}

Expr to_sum(const Expr& value, float unit) {
  return cast(DType::kInt32, clamp(unary(Op::kRound, value / unit), -kLargestMaskSum, kLargestMaskSum));
}

Expr from_element(const Lowering& lowering, Expr element, const Quantisation& quantisation, DType type) {
  if (type == DType::kUInt8) {
    element = cast(DType::kInt32, element) + 128;
  } else if (lowering.is_quantised() && is_float(type)) {
    element = cast(type, cast(DType::kInt32, element) - quantisation.zero) * quantisation.scale;
  }
  return cast(type, element);
}

}  // namespace

Stage upload_stage(const Lowering& lowering, const Upload& upload) {
  const Network& network = lowering.network;
  const auto& [type, whole] = network.model_graph()[upload.tensor].type;
  const bool is_chunked = !network.is_static(upload.tensor);
  Shape shape;
  if (is_chunked) shape.push_back(network.chunking().chunk_count(whole));
  for (const int axis : upload.order) shape.emplace_back(network.dims(upload.tensor)[axis]);

  const Exprs axes = axes_of(shape);
  Chunking::Location location{is_chunked ? axes[0] : 0, Exprs(whole.size())};
  for (std::size_t i = is_chunked ? 1 : 0; const int axis : upload.order) location.indices[axis] = axes[i++];
  const auto [indices, exists] = network.chunking().indices_at(whole, location);
  const Expr value = load(type, upload.tensor, indices);
  const Expr element =
      upload.holds_sums ? to_sum(value, upload.quantisation.scale) : to_element(lowering, value, upload.quantisation);
  return {shape, select(exists, element, Expr::integer(element.type(), 0))};
}

Expr download_body(const Lowering& lowering, TensorId id, TensorId buffer) {
  const Network& network = lowering.network;
  const auto& [type, whole] = network.model_graph()[id].type;
  const Placement& placement = lowering.placements.at(id);
  const auto [chunk, indices] = network.chunking().locate(whole, axes_of(whole));
  const Expr position = Stage{network.graph()[id].type.shape, placement.position}.at(indices);
  return from_element(lowering, load(element_type(lowering), buffer, {chunk, position}), placement.quantisation, type);
}

}  // namespace tilewright::accelerator
