#include "accelerator/partition/conversions.h"

namespace tilewright::accelerator {
namespace {

// At the indices of a whole tensor.
Expr step_at(const Quantisation& quantisation, const Exprs& indices) {
  if (quantisation.gains < 0) return quantisation.scale;
  return load(DType::kFloat32, quantisation.gains, {indices[quantisation.channel_axis]}) * quantisation.scale;
}

Expr to_element(const Lowering& lowering, Expr value, const Quantisation& quantisation, const Exprs& indices) {
  if (value.type() == DType::kUInt8) {
    value = cast(DType::kInt32, value) - 128;
  } else if (lowering.is_quantised() && is_float(value.type())) {
    const Expr steps = unary(Op::kRound, value / step_at(quantisation, indices));
    value = clamp(steps + static_cast<float>(quantisation.zero), -128.0F, 127.0F);
  }
  return cast(element_type(lowering), value);
}

Expr from_element(const Lowering& lowering, Expr element, const Quantisation& quantisation, const TensorType& whole) {
  const DType type = whole.element;
  if (type == DType::kUInt8) {
    element = cast(DType::kInt32, element) + 128;
  } else if (lowering.is_quantised() && is_float(type)) {
    element =
        cast(type, cast(DType::kInt32, element) - quantisation.zero) * step_at(quantisation, axes_of(whole.shape));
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
  const Expr element = upload.element
                           ? Stage{whole, *upload.element}.at(indices)
                           : to_element(lowering, load(type, upload.tensor, indices), upload.quantisation, indices);
  return {shape, select(exists, element, Expr::integer(element.type(), 0))};
}

Expr download_body(const Lowering& lowering, TensorId id, const std::function<TensorId(std::uint64_t)>& tensor_at) {
  const Network& network = lowering.network;
  const TensorType& whole = network.model_graph()[id].type;
  const auto [chunk, indices] = network.chunking().locate(whole.shape, axes_of(whole.shape));
  if (lowering.is_resident(id)) {
    const Placement& placement = lowering.placements.at(id);
    const Expr position = Stage{network.graph()[id].type.shape, placement.position}.at(indices);
    const Expr element = load(element_type(lowering), tensor_at(placement.address), {chunk, position});
    return from_element(lowering, element, placement.quantisation, whole);
  }
  const WideResult& result = lowering.wide_results.at(id);
  Expr position = 0;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) position = position + indices[axis] * result.strides[axis];
  Expr total = result.offset;
  for (const auto& [address, share] : result.passes)
    total = total + cast(DType::kFloat32, load(DType::kInt32, tensor_at(address), {chunk, position})) * share;
  return total * result.unit + result.bias;
}

}  // namespace tilewright::accelerator
