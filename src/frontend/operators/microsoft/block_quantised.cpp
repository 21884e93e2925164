// ONNX Runtime's operators on weights of a few bits, which have a scale for each block.
#include "frontend/operators/microsoft/block_quantised.h"

#include <algorithm>
#include <numeric>

#include "frontend/operators/calls.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Expr bit_field(const Expr& word, const Expr& first, std::int64_t bits) {
  return binary(Op::kShiftRight, word, cast(word.type(), first)) && ((1 << bits) - 1);
}

std::int64_t code_bits(const Node& node) {
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) node.fail("the attribute 'bits' must be 2, 4 or 8");
  return bits;
}

Expr bytes_for(const Expr& count, std::int64_t bits) {
  return 8 % bits == 0 ? ceil_div(count, 8 / bits) : ceil_div(count * bits, 8);
}

// Gathers first and dequantises afterwards, so that the table stays quantised.
Tensor lower_gather(const Node& node) {
  const int rank = node.input_of_rank(0, 2, Node::kAnyRank).rank();
  const int gathered_axis = node.axis("gather_axis", rank, 0);
  const int block_axis = node.axis("quantize_axis", rank, 1);
  const std::int64_t bits = code_bits(node);
  const bool is_packed = node.input(0).type == DType::kUInt8;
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
  return node.apply("MatMul", {a, node.flag("transB", true) ? weights : transposed(node, weights, {1, 0})});
}

// GPTQ quantises the steps of the depth in an order of its own, but in blocks of the usual size. This finds an order of
// the steps in which the blocks are runs again, if the groups are such.
std::optional<Dims> order_of_blocks(const Node& node, const BlockQuantised& weights, std::int64_t depth) {
  const std::optional<Array> groups = node.builder().graph()[weights.groups->id].constant;
  if (!groups || depth == 0 || groups->size() != depth || depth % weights.block != 0) return std::nullopt;
  Dims order(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t step) { return groups->integer_at(step); });
  for (std::int64_t place = 0; place < depth; ++place) {
    if (groups->integer_at(order[place]) != place / weights.block) return std::nullopt;
  }
  return order;
}

// Rows of packed codes, each with its codes in this order. They must be a plain constant, or kernels would not find
// the blocks.
Array reordered_codes(const Array& bytes, const Dims& order, std::int64_t bits) {
  const Array result(DType::kUInt8, bytes.dims());
  const auto from = bytes.elements<std::uint8_t>();
  const auto to = result.elements<std::uint8_t>();
  const std::int64_t depth = std::ssize(order);
  for (std::int64_t first = 0; first < bytes.size() * 8 / bits; first += depth) {
    for (std::int64_t step = 0; step < depth; ++step) {
      const std::int64_t source = (first + order[step]) * bits;
      const std::int64_t target = (first + step) * bits;
      to[target / 8] |= ((from[source / 8] >> (source % 8)) & ((1 << bits) - 1)) << (target % 8);
    }
  }
  return result;
}

// Turns groups into ordinary blocks where that is possible, and gives `a` with its steps in the same order.
Tensor without_groups(const Node& node, BlockQuantised& weights, const Tensor& a, std::int64_t depth) {
  if (!is_integer(weights.groups->type)) node.fail("its groups must be integers, but are ", *weights.groups);
  const std::optional<Array> bytes = node.builder().graph()[weights.codes.id].constant;
  const std::optional<Dims> order = order_of_blocks(node, weights, depth);
  if (!order || !bytes || bytes->type() != DType::kUInt8 || bytes->size() * 8 / weights.bits % depth != 0) return a;
  require_shape(node, a, replaced(a.shape, a.rank() - 1, depth), "its input");
  weights.codes = node.builder().constant(reordered_codes(*bytes, *order, weights.bits));
  weights.groups.reset();
  return node.apply("Gather", {a, node.builder().constant(list_array(*order))}, {{"axis", -1}});
}

Tensor lower_matmul_n_bits(const Node& node) {
  Tensor a = node.input_of_rank(0, 1, Node::kAnyRank);
  const std::int64_t depth = node.integer("K");
  const Expr columns = node.integer("N");
  if (node.flag("weight_prepacked")) node.fail("its weights are packed for another runtime's kernels");
  BlockQuantised stored{
      node.input(1),         node.input(2), node.optional_input(3), code_bits(node), node.integer("block_size"),
      node.optional_input(4)};
  node.require(0 < Expr(stored.block) && 0 <= Expr(depth) && 0 <= columns,
               "the attributes 'K', 'N' and 'block_size' must be positive");
  if (stored.groups) a = without_groups(node, stored, a, depth);
  const Tensor weights = dequantised(node, stored, {columns}, depth, a.type);
  return plus_input(node, node.apply("MatMul", {a, transposed(node, weights, {1, 0})}), 5);
}

}  // namespace

Tensor unpacked(const Node& node, const Tensor& bytes, std::int64_t bits, const Expr& count) {
  const int last = bytes.rank() - 1;
  node.require(Expr(bytes.type == DType::kUInt8) && eq(bytes.extent(last), bytes_for(count, bits)), bytes,
               " must be uint8, with rows that hold ", count, " numbers of ", bits, " bits");
  return node.compute(replaced(bytes.shape, last, count), [&](const Exprs& i) {
    const auto byte = [&](const Expr& place) { return bytes(replaced(i, last, place)); };
    const std::int64_t per_byte = 8 / bits;
    if (8 % bits == 0) return bit_field(byte(floor_div(i[last], per_byte)), floor_mod(i[last], per_byte) * bits, bits);
    const Expr first = i[last] * bits;
    const Expr word = cast(DType::kInt32, byte(floor_div(first, 8))) +
                      cast(DType::kInt32, byte(floor_div(first + bits - 1, 8))) * 256;
    return cast(DType::kUInt8, bit_field(word, floor_mod(first, 8), bits));
  });
}

Tensor packed(const Node& node, const Tensor& numbers, std::int64_t bits) {
  const int last = numbers.rank() - 1;
  const std::int64_t per_byte = 8 / bits;
  node.require(eq(floor_mod(numbers.extent(last), per_byte), 0), "the rows of ", numbers, " do not fill whole bytes");
  return node.compute(replaced(numbers.shape, last, floor_div(numbers.extent(last), per_byte)), [&](const Exprs& i) {
    Expr byte = numbers(replaced(i, last, i[last] * per_byte));
    for (std::int64_t k = 1; k < per_byte; ++k) {
      byte = byte + numbers(replaced(i, last, i[last] * per_byte + k)) * (1 << (k * bits));
    }
    return byte;
  });
}

Tensor dequantised(const Node& node, const BlockQuantised& weights, const Shape& columns, const Expr& depth,
                   DType type) {
  const auto& [codes, scales, zero_points, bits, block, groups] = weights;
  if (bits != 2 && bits != 4 && bits != 8) node.fail("its weights must have 2, 4 or 8 bits, but have ", bits);
  if (groups) {
    node.require(groups->rank() == 1 ? depth <= groups->extent(0) : Expr(false), "its list of groups ", *groups,
                 " must have ", depth, " elements");
  }
  const Expr blocks = ceil_div(depth, block);
  const auto by_column = [&](const Tensor& x, const Expr& count) {
    return node.apply("Reshape", {x, shape_tensor(node, joined(columns, {count}))});
  };
  const auto numbers = [&](const Tensor& bytes, const Expr& count) {
    return unpacked(node, by_column(bytes, bytes_for(count, bits)), bits, count);
  };
  const Tensor steps = numbers(codes, blocks * block);
  const Tensor factors = by_column(scales, blocks);
  const Tensor zeros = !zero_points                  ? scalar_tensor(node, type, 1 << (bits - 1))
                       : is_float(zero_points->type) ? by_column(*zero_points, blocks)
                                                     : numbers(*zero_points, blocks);
  Tensor result = node.compute(joined(columns, {depth}), [&](const Exprs& i) {
    const Expr own_block =
        groups ? checked_index(cast(DType::kInt64, (*groups)({i.back()})), blocks) : floor_div(i.back(), block);
    const Exprs at = replaced(i, static_cast<int>(columns.size()), own_block);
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
