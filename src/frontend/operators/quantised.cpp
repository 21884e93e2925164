// Casts, quantisation, and the operators that compute on quantised integers.
#include "frontend/operators/storage_types.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/text/strings.h"
#include "frontend/operators/window.h"

namespace tilewright::frontend {
namespace {

Tensor lower_cast(const Node& node, DType type) {
  using enum Narrowing::Rounding;
  const std::string mode = node.choice("round_mode", {"up", "down", "nearest"});
  const Narrowing narrowing{.saturate = node.flag("saturate", true),
                            .rounding = mode == "up" ? kUp : (mode == "down" ? kDown : kNearest)};
  const Tensor& x = node.input(0);
  if (x.type == type) return x;
  if (type == DType::kString) return printed(node, x);
  return mapped(node, x.type == DType::kString ? parsed(node, x, type) : node.widened(x),
                [&](const Expr& element) { return as_stored(as_number(node, element), type, narrowing); });
}

Tensor lower_bit_cast(const Node& node) {
  const Tensor& x = node.input(0);
  const DType type = node.element_type("to");
  if (bytes_of(type) != bytes_of(x.type) || type == DType::kString)
    node.fail("cannot take the bits of ", x, " as ", name_of(type));
  // Only 0 and 1 are bools.
  return mapped(node, x, [&](const Expr& element) {
    return type == DType::kBool ? cast(type, bitcast(DType::kUInt8, element)) : bitcast(type, element);
  });
}

// Whether a scale or a zero point is per tensor, per axis or per block.
struct Granularity {
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
};

Granularity granularity_of(const Node& node) { return {node.integer("axis", 1), node.integer("block_size", 0)}; }

// The scale or zero point of the element `at` of a tensor of `shape`.
Expr parameter_at(const Node& node, const Tensor& parameter, const Granularity& granularity, const Shape& shape,
                  const Exprs& at) {
  if (product(parameter.shape).is(1)) return as_number(node, only_element(node, parameter));
  const int axis = normalised_axis(node, granularity.axis, static_cast<int>(shape.size()));
  const bool is_blocked = granularity.block_size > 0;
  const Shape expected =
      is_blocked ? replaced(shape, axis, ceil_div(shape[axis], granularity.block_size)) : Shape{shape[axis]};
  require_shape(node, parameter, expected, "a scale or zero point");
  return as_number(
      node, parameter(is_blocked ? replaced(at, axis, floor_div(at[axis], granularity.block_size)) : Exprs{at[axis]}));
}

Expr quantised(const Expr& steps, const Expr& zero_point, DType type, bool saturate = true) {
  const Expr offset = cast(DType::kFloat32, zero_point);
  const std::optional<Interval> range = integer_range(type);
  if (!range) return as_stored(offset.as_real() == 0 ? steps : steps + offset, type, {.saturate = saturate});
  // Clamping first lets one instruction round and convert. NaN gives the lowest value.
  const Expr raised = select(steps > range->min - offset, steps, range->min - offset);
  const Expr bounded = select(raised < range->max - offset, raised, range->max - offset);
  return as_stored(cast(DType::kInt32, unary(Op::kRound, bounded)) + cast(DType::kInt32, zero_point), type);
}

using Elements = std::function<Expr(const Exprs&)>;

// int8 is computed as uint8 minus 128, since integer kernels need only the unsigned form.
Tensor quantised(const Node& node, const Shape& shape, const Elements& steps, const Elements& zero_point, DType type,
                 bool saturate = true) {
  if (type != DType::kInt8)
    return node.compute(shape, [&](const Exprs& i) { return quantised(steps(i), zero_point(i), type, saturate); });
  const auto raised = [&](const Exprs& i) { return cast(DType::kInt32, zero_point(i)) + 128; };
  return mapped(node, quantised(node, shape, steps, raised, DType::kUInt8),
                [&](const Expr& byte) { return cast(type, cast(DType::kInt32, byte) - 128); });
}

Tensor lower_quantize(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor& scale = node.input(1);
  const std::optional<Tensor> zero_point = node.optional_input(2);
  const Granularity granularity = granularity_of(node);
  const DType type = node.element_type("output_dtype", zero_point ? zero_point->type : DType::kUInt8);
  const DType precision = node.element_type("precision", scale.type);
  const bool saturate = node.flag("saturate", true);
  const auto steps = [&](const Exprs& i) {
    const Expr ratio =
        cast(DType::kFloat32, x(i)) / cast(DType::kFloat32, parameter_at(node, scale, granularity, x.shape, i));
    return is_half(precision) ? cast(DType::kFloat32, cast(precision, ratio)) : ratio;
  };
  const auto offset = [&](const Exprs& i) {
    return zero_point ? parameter_at(node, *zero_point, granularity, x.shape, i) : 0;
  };
  return quantised(node, x.shape, steps, offset, type, saturate);
}

Tensor lower_dequantize(const Node& node) {
  const Tensor& x = node.input(0);
  const Tensor& scale = node.input(1);
  const std::optional<Tensor> zero_point = node.optional_input(2);
  const Granularity granularity = granularity_of(node);
  const DType type = node.element_type("output_dtype", is_float(scale.type) ? scale.type : DType::kFloat32);
  if (!is_float(type)) node.fail("the attribute 'output_dtype' must be a float type");
  const DType exact = integer_range(x.type) ? DType::kInt32 : DType::kFloat32;
  return node.compute(x.shape, [&](const Exprs& i) {
    Expr steps = cast(exact, as_number(node, x(i)));
    if (zero_point) steps = steps - cast(exact, parameter_at(node, *zero_point, granularity, x.shape, i));
    return cast(type, cast(DType::kFloat32, steps) * parameter_at(node, scale, granularity, x.shape, i));
  });
}

Values lower_dynamic_quantize(const Node& node) {
  const Tensor& x = node.input(0);
  const auto extreme = [&](Reducer reducer) {
    return reduced(node, x.shape, axis_range(0, x.rank(), x.rank()), 0, [&](const ReductionSite& site) {
      return combine(reducer, reduce(reducer, site.axes, x(site.at)), 0);
    })({});
  };
  const Expr low = extreme(Reducer::kMin);
  const Expr high = extreme(Reducer::kMax);
  const Tensor scale = node.compute({}, [&](const Exprs&) { return select(eq(low, high), 1, (high - low) / 255); });
  const Tensor zero_point =
      node.compute({}, [&](const Exprs&) { return quantised(-low / scale({}), 0, DType::kUInt8); });
  const Tensor y = mapped(
      node, x, [&](const Expr& element) { return quantised(element / scale({}), zero_point({}), DType::kUInt8); });
  return Tensors{y, scale, zero_point};
}

// The same for a product's operand, whose parameter may also be any tensor that broadcasts to it.
Expr operand_parameter_at(const Node& node, const Tensor& parameter, std::int64_t axis, const Shape& shape,
                          const Exprs& at) {
  if (parameter.rank() <= 1) return parameter_at(node, parameter, {.axis = axis}, shape, at);
  require_broadcasts_to(node, parameter, shape);
  return as_number(node, broadcast_at(parameter, shape, at));
}

// An input minus its zero point, in a type in which sums of products are exact.
Tensor centred(const Node& node, int input, int zero_point_input, std::int64_t axis) {
  const Tensor& x = node.input(input);
  const DType type = integer_range(x.type) ? DType::kInt32 : DType::kFloat32;
  const std::optional<Tensor> zero_point = node.optional_input(zero_point_input);
  return node.compute(x.shape, [&](const Exprs& i) {
    const Expr value = cast(type, as_number(node, x(i)));
    return zero_point ? value - cast(type, operand_parameter_at(node, *zero_point, axis, x.shape, i)) : value;
  });
}

constexpr std::int64_t kRows = -2;
constexpr std::int64_t kColumns = -1;

// For inputs in the order of the QLinear operators: a, its scale and zero point, the same for b, and those of y.
Tensor requantised(const Node& node, const Tensor& total, std::int64_t a_axis, std::int64_t b_axis) {
  const auto at = [&](int input, std::int64_t axis, const Exprs& i) {
    return operand_parameter_at(node, node.input(input), axis, total.shape, i);
  };
  const auto steps = [&](const Exprs& i) {
    return cast(DType::kFloat32, total(i)) * (at(1, a_axis, i) * at(4, b_axis, i) / at(6, a_axis, i));
  };
  return quantised(node, total.shape, steps, [&](const Exprs& i) { return at(7, a_axis, i); }, node.input(7).type);
}

}  // namespace

void add_quantised_operators(OperatorTable& table) {
  table.add("BitCast", lower_bit_cast, Halves::kKept);
  table.add("Cast", [](const Node& node) { return lower_cast(node, node.element_type("to")); }, Halves::kKept);
  table.add("CastLike", [](const Node& node) { return lower_cast(node, node.input(1).type); }, Halves::kKept);
  table.add("QuantizeLinear", lower_quantize, Halves::kKept);
  table.add("DequantizeLinear", lower_dequantize, Halves::kKept);
  table.add("DynamicQuantizeLinear", lower_dynamic_quantize);
  table.add("MatMulInteger", [](const Node& node) {
    const Tensor a = centred(node, 0, 2, kRows);
    return matmul(node, a, centred(node, 1, 3, kColumns));
  });
  table.add("QLinearMatMul", [](const Node& node) {
    const Tensor a = centred(node, 0, 2, kRows);
    return requantised(node, matmul(node, a, centred(node, 3, 5, kColumns)), kRows, kColumns);
  });
  table.add("ConvInteger", [](const Node& node) {
    const Tensor x = centred(node, 0, 2, 1);
    return convolution(node, x, centred(node, 1, 3, 0), std::nullopt);
  });
  table.add("QLinearConv", [](const Node& node) {
    const Tensor x = centred(node, 0, 2, 1);
    return requantised(node, convolution(node, x, centred(node, 3, 5, 0), node.optional_input(8)), 1, 1);
  });
}

}  // namespace tilewright::frontend
