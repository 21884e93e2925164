// Operators that ONNX once had as experiments. Published models still hold them, and ONNX Runtime still runs them.
// They have no schema, so they are written with standard operators, which check the inputs.
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Tensor times(const Node& node, const Tensor& x, std::string_view attribute) {
  return node.apply("Mul", {x, node.builder().from_elements(DType::kFloat32, {}, {node.real(attribute, 1)})});
}

// alpha * f(beta * x)
Tensor rescaled(const Node& node, std::string function) {
  return times(node, node.apply(std::move(function), times(node, node.input(0), "beta")), "alpha");
}

Tensor lower_affine(const Node& node) {
  return mapped(node, times(node, node.input(0), "alpha"), [&](const Expr& x) { return x + node.real("beta", 0); });
}

Tensor lower_image_scaler(const Node& node) {
  const Tensor scaled = times(node, node.input_of_rank(0, 4), "scale");
  const std::vector<float> bias = node.reals("bias");
  return node.apply("Add",
                    {scaled, node.builder().constant(Array::of(DType::kFloat32, {std::ssize(bias), 1, 1}, bias))});
}

Tensor lower_crop(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 4);
  const Dims border = node.integers("border");  // Left, top, right, bottom.
  const Dims size = node.integers("scale");     // Height, width.
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) node.fail("it needs 4 borders, and 2 sizes or none");
  const auto cropped = [&](const Tensor& image, int axis, std::int64_t before, std::int64_t after) {
    const Expr length = size_of(node, size.empty() ? x.extent(axis) - before - after : Expr(size[axis - 2]));
    node.require(Expr(before >= 0) && before + length <= x.extent(axis), "the crop reaches outside ", x);
    return sliced(node, image, axis, before, length);
  };
  return cropped(cropped(x, 2, border[1], border[3]), 3, border[0], border[2]);
}

}  // namespace

void add_experimental_operators(OperatorTable& table) {
  table.add("Affine", lower_affine);
  table.add("Crop", lower_crop, Halves::kMoved);
  table.add("DynamicSlice", [](const Node& node) { return node.call("Slice", node.values()); }, Halves::kMoved);
  table.add("ImageScaler", lower_image_scaler);
  table.add("ParametricSoftplus", [](const Node& node) { return rescaled(node, "Softplus"); });
  table.add("ScaledTanh", [](const Node& node) { return rescaled(node, "Tanh"); });
}

}  // namespace tilewright::frontend
