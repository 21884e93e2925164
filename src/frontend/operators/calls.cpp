#include "frontend/operators/calls.h"

#include "frontend/onnx/limits.h"
#include "runtime/core/arrays.h"
#include "runtime/core/run_error.h"

namespace tilewright::frontend {
namespace {

std::optional<Array> known_value(GraphBuilder& builder, const Tensor& x) {
  if (builder.graph()[x.id].constant) return builder.graph()[x.id].constant;
  const std::optional<std::int64_t> count = product(x.shape).as_integer();
  if (!count || *count == 0 || *count > kLongestList) return std::nullopt;
  Exprs elements;
  for (std::int64_t position = 0; position < *count; ++position) {
    elements.push_back(builder.resolve(x(unflatten_index(position, x.shape))));
    if (elements.back().op() != Op::kConstant) return std::nullopt;
  }
  return builder.graph()[builder.from_elements(x.type, evaluate_sizes(x.shape, {}), elements).id].constant;
}

}  // namespace

Tensors call_at_run_time(const Node& node, std::string routine, const Tensors& inputs, Dims options,
                         const std::vector<TensorType>& outputs) {
  Step step{.action = Call{std::move(routine), std::move(options)}};
  for (const Tensor& input : inputs) step.inputs.push_back(input.id);
  return node.builder().add_step(std::move(step), outputs);
}

Tensors called(const Node& node, std::string routine, const Tensors& inputs, Dims options,
               const std::vector<TensorType>& outputs) {
  std::vector<Array> known;
  for (const Tensor& input : inputs) {
    const std::optional<Array> value = known_value(node.builder(), input);
    if (!value) return call_at_run_time(node, std::move(routine), inputs, std::move(options), outputs);
    known.push_back(*value);
  }
  std::vector<DType> types;
  for (const TensorType& output : outputs) types.push_back(output.element);
  Tensors results;
  Draws unused;
  try {
    for (const Array& result : call_routine(routine, options, known, types, unused)) {
      results.push_back(node.builder().constant(result));
    }
  } catch (const RunError& error) {
    node.fail(error.what());
  }
  return results;
}

Tensor scalar_tensor(const Node& node, DType type, const Expr& value) {
  return node.builder().from_elements(type, {}, {value});
}

Tensor shape_tensor(const Node& node, const Shape& shape) {
  return node.builder().from_elements(DType::kInt64, {std::ssize(shape)}, shape);
}

Array list_array(const Dims& values) { return Array::of(DType::kInt64, {std::ssize(values)}, values); }
Array list_array(const std::vector<float>& values) { return Array::of(DType::kFloat32, {std::ssize(values)}, values); }
Array list_array(const Names& values) { return Array::of(DType::kString, {std::ssize(values)}, values); }

}  // namespace tilewright::frontend
