// ONNX Runtime's operators on weights of a few bits, which have a scale for each block.
#include "frontend/operators/block_quantised.h"

#include "frontend/operators/calls.h"
#include "frontend/operators/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Expr bit_field(const Expr& byte, const Expr& first, std::int64_t bits) {
  return binary(Op::kShiftRight, byte, cast(DType::kUInt8, first)) && ((1 << bits) - 1);
}

// Gathers first and dequantises afterwards, so that the table stays quantised.
Tensor lower_gather(const Node& node) {
  const int rank = node.input_of_rank(0, 2, Node::kAnyRank).rank();
  const int gathered_axis = node.axis("gather_axis", rank, 0);
  const int block_axis = node.axis("quantize_axis", rank, 1);
  const std::int64_t bits = node.integer("bits", 4);
  const bool is_packed = node.input(0).type == DType::kUInt8;
  if (bits != 2 && bits != 4 && bits != 8) node.fail("the attribute 'bits' must be 2, 4 or 8");
  if (is_packed && (gathered_axis == rank - 1 || block_axis != rank - 1)) {
    node.fail("a table of uint8 must have its blocks along the last axis, and be gathered along another");
  }
  const auto gathered = [&](const Tensor& x) {
    return node.apply("Gather", {x, node.input(1)}, {{"axis", gathered_axis}});
  };
  const bool gathers_first = gathered_axis != block_axis;
  const auto part_of = [&](int input) {
    Tensor x = node.input_of_rank(input, rank);
    // Gather takes no 4-bit type.
    if (x.type == DType::kInt4 || x.type == DType::kUInt4) {
      x = node.apply("Cast", x, {{"to", static_cast<std::int64_t>(DType::kInt8)}});
    }
    return gathers_first ? gathered(x) : x;
  };
  Tensor steps = part_of(0);
  const Tensor scales = part_of(2);
  Value zero_points = node.has_input(3) ? Value(part_of(3)) : Value{};
  if (is_packed) {
    steps = unpacked(node, steps, bits, steps.shape.back() * (8 / bits));
    zero_points = node.has_input(3) ? unpacked(node, std::get<Tensor>(zero_points), bits, scales.shape.back())
                                    : scalar_tensor(node, DType::kUInt8, 1 << (bits - 1));
  }
  const Tensor y = node.apply("DequantizeLinear", {steps, scales, zero_points},
                              {{"axis", block_axis < gathered_axis ? block_axis : block_axis - rank},
                               {"block_size", node.integer("block_size", 128)}});
  return gathers_first ? y : gathered(y);
}

// The values of bitsandbytes' sixteen codes: FP4, or NF4 (quantiles of the normal distribution).
std::vector<float> four_bit_values(const Node& node) {
  const std::int64_t kind = node.integer("quant_type");
  if (kind == 1) {
    return {-1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
            0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};
  }
  if (kind != 0) node.fail("the attribute 'quant_type' is ", kind, ", but must be 0 (FP4) or 1 (NF4)");
  std::vector<float> values;
  for (const float largest : {12.0F, -12.0F}) {
    for (const float magnitude : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      values.push_back(magnitude / largest);
  }
  return values;
}

// The weights are one list in the order [column, depth], with two codes to a byte and the first in the high bits.
Tensor lower_matmul_bnb4(const Node& node) {
  node.ignore("training_mode");
  if (!node.flag("transB", true)) node.fail("the attribute 'transB' must be 1");
  const Tensor& a = node.input(0);
  const Expr depth = node.integer("K");
  const Expr columns = node.integer("N");
  const Expr block = node.integer("block_size");
  node.require(0 < block && 0 < depth && 0 < columns, "the attributes 'K', 'N' and 'block_size' must be positive");
  const auto as_list = [&](int input, const Expr& per_item) {
    return node.apply("Reshape", {node.input(input), shape_tensor(node, {ceil_div(depth * columns, per_item)})});
  };
  const Tensor bytes = as_list(1, 2);
  const Tensor scales = as_list(2, block);
  if (bytes.type != DType::kUInt8) node.fail("its weights must be uint8, but are ", bytes);
  const Tensor values = node.builder().constant(list_array(four_bit_values(node)));
  const Tensor weights = node.compute({depth, columns}, [&](const Exprs& i) {
    const Expr at = i[1] * depth + i[0];
    const Expr code = bit_field(bytes({floor_div(at, 2)}), 4 - 4 * floor_mod(at, 2), 4);
    return cast(a.type, values({cast(DType::kInt64, code)})) * cast(a.type, scales({floor_div(at, block)}));
  });
  return node.apply("MatMul", {a, weights});
}

Tensor lower_matmul_n_bits(const Node& node) {
  const Tensor& a = node.input(0);
  const Expr depth = node.integer("K");
  const Expr columns = node.integer("N");
  if (node.has_input(4)) node.fail("reordered groups (g_idx) are not supported");
  if (node.flag("weight_prepacked")) node.fail("its weights are packed for another runtime's kernels");
  const BlockQuantised stored{node.input(1), node.input(2), node.optional_input(3), node.integer("bits", 4),
                              node.integer("block_size")};
  node.require(0 < Expr(stored.block) && 0 <= depth && 0 <= columns,
               "the attributes 'K', 'N' and 'block_size' must be positive");
  const Tensor weights = dequantised(node, stored, {columns}, depth, a.type);
  return plus_input(node, node.apply("MatMul", {a, transposed(node, weights, {1, 0})}), 5);
}

}  // namespace

Tensor unpacked(const Node& node, const Tensor& bytes, std::int64_t bits, const Expr& count) {
  const int last = bytes.rank() - 1;
  const std::int64_t per_byte = 8 / bits;
  node.require(Expr(bytes.type == DType::kUInt8) && eq(bytes.extent(last), ceil_div(count, per_byte)), bytes,
               " must be uint8, with rows that hold ", count, " numbers of ", bits, " bits");
  return node.compute(replaced(bytes.shape, last, count), [&](const Exprs& i) {
    return bit_field(bytes(replaced(i, last, floor_div(i[last], per_byte))), floor_mod(i[last], per_byte) * bits, bits);
  });
}

Tensor dequantised(const Node& node, const BlockQuantised& weights, const Shape& columns, const Expr& depth,
                   DType type) {
  const auto& [codes, scales, zero_points, bits, block] = weights;
  if (bits != 2 && bits != 4 && bits != 8) node.fail("its weights must have 2, 4 or 8 bits, but have ", bits);
  const Expr blocks = ceil_div(depth, block);
  const auto by_column = [&](const Tensor& x, const Expr& count) {
    return node.apply("Reshape", {x, shape_tensor(node, joined(columns, {count}))});
  };
  const auto numbers = [&](const Tensor& bytes, const Expr& count) {
    return unpacked(node, by_column(bytes, ceil_div(count, 8 / bits)), bits, count);
  };
  const Tensor steps = numbers(codes, blocks * block);
  const Tensor factors = by_column(scales, blocks);
  const Tensor zeros = !zero_points                  ? scalar_tensor(node, type, 1 << (bits - 1))
                       : is_float(zero_points->type) ? by_column(*zero_points, blocks)
                                                     : numbers(*zero_points, blocks);
  Tensor result = node.compute(joined(columns, {depth}), [&](const Exprs& i) {
    const Exprs at = replaced(i, static_cast<int>(columns.size()), floor_div(i.back(), block));
    return (cast(type, steps(i)) - cast(type, broadcast_at(zeros, factors.shape, at))) * cast(type, factors(at));
  });
  // Level 4 allows the other factor of a product to be rounded to 8 bits. The lower ones would gain us nothing.
  if (node.integer("accuracy_level", 0) == 4) node.builder().graph().allow_bytes.insert(result.id);
  return result;
}

void add_block_quantised_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "GatherBlockQuantized", lower_gather, Halves::kKept);
  table.add_to_domain(kMicrosoftDomain, "MatMulBnb4", lower_matmul_bnb4);
  table.add_to_domain(kMicrosoftDomain, "MatMulNBits", lower_matmul_n_bits);
}

}  // namespace tilewright::frontend
