// DequantizePacked: the block formats of GGUF files, each as a formula of a block's bytes.
//
// A format without minimums is written as code * scale, in which form a product keeps its weights packed
// (graph/patterns/stored_weights.h).
#include <cmath>
#include <map>
#include <ranges>

#include "frontend/onnx/limits.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

constexpr DType kCode = DType::kInt32;

Expr real(const Expr& code) { return cast(DType::kFloat32, code); }
Expr shifted(Op op, const Expr& code, const Expr& bits) { return binary(op, code, cast(kCode, bits)); }

// The mask changes nothing, but shows how wide the code is.
Expr joined_bits(const Expr& low, int low_bits, const Expr& high, int high_bits) {
  return (low || shifted(Op::kShiftLeft, high, low_bits)) && ((1 << (low_bits + high_bits)) - 1);
}

// The fields of one block, at offsets in bytes.
struct Block {
  const Node& node;
  const Tensor& bytes;
  Expr start;

  Expr byte(const Expr& offset) const { return cast(kCode, bytes({start + offset})); }
  Expr signed_byte(const Expr& offset) const { return cast(kCode, bitcast(DType::kInt8, bytes({start + offset}))); }
  Expr word(int offset) const { return byte(offset) || shifted(Op::kShiftLeft, byte(offset + 1), 8); }
  Expr half(int offset) const { return real(bitcast(DType::kFloat16, cast(DType::kUInt16, word(offset)))); }
  Expr single(int offset) const {
    return bitcast(DType::kFloat32, word(offset) || shifted(Op::kShiftLeft, word(offset + 2), 16));
  }

  // Code `k` of a list that fills `run` bytes at a time: first the lowest bits of each, then the next ones, and so on.
  Expr code(const Expr& offset, int bits, int run, const Expr& k) const {
    const int in_run = run * 8 / bits;
    const Expr holder = byte(offset + floor_div(k, in_run) * run + floor_mod(k, run));
    return shifted(Op::kShiftRight, holder, floor_div(floor_mod(k, in_run), run) * bits) && ((1 << bits) - 1);
  }

  Expr looked_up(const std::vector<float>& values, const Expr& code) const {
    return node.builder().constant(list_array(values))({cast(DType::kInt64, code)});
  }
};

// A block's element `k`.
using Element = Expr (*)(const Block& block, const Expr& k);

Expr five_bits(const Block& b, int offset, const Expr& k) {
  return joined_bits(b.code(offset + 4, 4, 16, k), 4, b.code(offset, 1, 1, k), 1);
}

Expr non_linear(const Block& b, const Expr& code) {
  return b.looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

// Twice the value of a float4e2m1. There is no negative zero.
Expr doubled_float4(const Block& b, const Expr& code) {
  return b.looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

Expr q2_k(const Block& b, const Expr& k) {
  const Expr part = floor_div(k, 16);
  return b.half(80) * real(b.code(0, 4, 16, part)) * real(b.code(16, 2, 32, k)) -
         b.half(82) * real(b.code(0, 4, 16, part + 16));
}

Expr q3_k(const Block& b, const Expr& k) {
  const Expr part = floor_div(k, 16);
  const Expr scale = b.code(96, 4, 8, part) + b.code(104, 2, 4, part) * 16 - 32;
  return real(joined_bits(b.code(32, 2, 32, k), 2, b.code(0, 1, 32, k), 1) - 4) * (b.half(108) * real(scale));
}

// For Q4_K and Q5_K, where each 32 elements have a scale and a minimum of 6 bits. The first four of either kind have a
// byte each, whose two spare bits belong to the last four.
Expr scaled_with_minimum(const Block& b, const Expr& k, const Expr& code) {
  const Expr part = floor_div(k, 32);
  const Expr column = floor_mod(part, 4);
  const auto six_bits = [&](int kind) {
    const Expr own = b.byte(4 + 4 * kind + column);
    return real(
        select(part < 4, own && 63, b.code(12, 4, 4, column + 4 * kind) + shifted(Op::kShiftRight, own, 6) * 16));
  };
  return b.half(0) * six_bits(0) * real(code) - b.half(2) * six_bits(1);
}

Expr q6_k(const Block& b, const Expr& k) {
  const Expr code = joined_bits(b.code(0, 4, 64, k), 4, b.code(128, 2, 32, k), 2) - 32;
  return real(code) * (b.half(208) * real(b.signed_byte(192 + floor_div(k, 16))));
}

Expr iq4_xs(const Block& b, const Expr& k) {
  const Expr part = floor_div(k, 32);
  const Expr scale = b.code(4, 4, 1, part) + b.code(2, 2, 1, part) * 16 - 32;
  return non_linear(b, b.code(8, 4, 16, k)) * (b.half(0) * real(scale));
}

// A byte is a fraction of 256, whose first ternary digits are codes. Runs of 32, 16 and 4 bytes hold 5, 5 and 4 each.
Expr tq1_0(const Block& b, const Expr& k) {
  const auto digit = [&](int offset, int run, const Expr& position) {
    const Expr place = cast(kCode, b.looked_up({1, 3, 9, 27, 81}, floor_mod(floor_div(position, run), 5)));
    return shifted(Op::kShiftRight, ((b.byte(offset + floor_mod(position, run)) * place) && 255) * 3, 8);
  };
  const Expr code = select(k < 160, digit(0, 32, k), select(k < 240, digit(32, 16, k - 160), digit(48, 4, k - 240)));
  return real((code && 3) - 1) * b.half(52);
}

// Unlike a float8e8m0, the scale has no NaN.
Expr mxfp4(const Block& b, const Expr& k) {
  std::vector<float> halved_scales(256);
  for (int exponent = -128; float& scale : halved_scales) scale = std::ldexp(1.0F, exponent++);
  return doubled_float4(b, b.code(1, 4, 16, k)) * b.looked_up(halved_scales, b.byte(0));
}

// A scale has 4 bits of exponent and 3 of mantissa. Its highest bit is no sign, and 0x7f stands for zero.
Expr nvfp4(const Block& b, const Expr& k) {
  std::vector<float> halved_scales(256);
  for (int code = 0; code < 256; ++code) {
    const int exponent = code / 8 % 16;
    const int significand = code % 8 + (exponent > 0 ? 8 : 0);
    if (code != 0x7f) halved_scales[code] = std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
  }
  return doubled_float4(b, b.code(4, 4, 8, k)) * b.looked_up(halved_scales, b.byte(floor_div(k, 16)));
}

struct Format {
  std::int64_t elements;
  std::int64_t bytes;
  Element element;
};

const std::map<std::string_view, Format>& formats() {
  using B = const Block&;
  using K = const Expr&;
  static const std::map<std::string_view, Format> kFormats{
      {"gguf:q1_0",
       {128, 18,
        [](B b, K k) { return real(select(eq(b.code(2, 1, 1, k), 0), Expr::integer(kCode, -1), 1)) * b.half(0); }}},
      {"gguf:q2_0", {64, 18, [](B b, K k) { return real(b.code(2, 2, 1, k) - 1) * b.half(0); }}},
      {"gguf:q4_0", {32, 18, [](B b, K k) { return real(b.code(2, 4, 16, k) - 8) * b.half(0); }}},
      {"gguf:q4_1", {32, 20, [](B b, K k) { return b.half(0) * real(b.code(4, 4, 16, k)) + b.half(2); }}},
      {"gguf:q5_0", {32, 22, [](B b, K k) { return real(five_bits(b, 2, k) - 16) * b.half(0); }}},
      {"gguf:q5_1", {32, 24, [](B b, K k) { return b.half(0) * real(five_bits(b, 4, k)) + b.half(2); }}},
      {"gguf:q8_0", {32, 34, [](B b, K k) { return real(b.signed_byte(2 + k)) * b.half(0); }}},
      {"gguf:q8_1", {32, 36, [](B b, K k) { return real(b.signed_byte(4 + k)) * b.half(0); }}},
      {"gguf:q2_k", {256, 84, q2_k}},
      {"gguf:q3_k", {256, 110, q3_k}},
      {"gguf:q4_k", {256, 144, [](B b, K k) { return scaled_with_minimum(b, k, b.code(16, 4, 32, k)); }}},
      {"gguf:q5_k",
       {256, 176,
        [](B b, K k) { return scaled_with_minimum(b, k, b.code(48, 4, 32, k) + b.code(16, 1, 32, k) * 16); }}},
      {"gguf:q6_k", {256, 210, q6_k}},
      {"gguf:q8_k", {256, 292, [](B b, K k) { return real(b.signed_byte(4 + k)) * b.single(0); }}},
      {"gguf:iq4_nl", {32, 18, [](B b, K k) { return non_linear(b, b.code(2, 4, 16, k)) * b.half(0); }}},
      {"gguf:iq4_xs", {256, 136, iq4_xs}},
      {"gguf:tq1_0", {256, 54, tq1_0}},
      {"gguf:tq2_0", {256, 66, [](B b, K k) { return real(b.code(0, 2, 32, k) - 1) * b.half(64); }}},
      {"gguf:mxfp4", {32, 17, mxfp4}},
      {"gguf:nvfp4", {64, 36, nvfp4}},
  };
  return kFormats;
}

Tensor lower_dequantize_packed(const Node& node) {
  const std::string name = node.text("format");
  const auto found = formats().find(name);
  if (found == formats().end()) {
    node.fail_with_fix(say("the format '", name, "' is not supported"),
                       say("quantise the weights to one of ", join(formats() | std::views::keys, ", ")));
  }
  const Format& format = found->second;
  const DType type = node.element_type("output_dtype", DType::kFloat32);
  if (!is_float(type)) node.fail("the attribute 'output_dtype' must be a float type");
  const Dims dims = node.integers("shape");
  if (dims.empty() || dims.back() % format.elements != 0)
    node.fail("the attribute 'shape' must end with a multiple of ", format.elements, ", the elements of a block");
  const Shape shape = shape_of(node, {dims.begin(), dims.end()});
  check_tensor_size("its result", type, dims);
  Shape in_blocks = shape;
  in_blocks.back() = dims.back() / format.elements;
  const Tensor& bytes = node.input(0);
  require_shape(node, bytes, {product(in_blocks) * format.bytes}, "its input");
  return node.compute(shape, [&](const Exprs& i) {
    const int last = static_cast<int>(shape.size()) - 1;
    const Expr block = flatten_index(replaced(i, last, floor_div(i[last], format.elements)), in_blocks);
    return cast(type, format.element({node, bytes, block * format.bytes}, floor_mod(i[last], format.elements)));
  });
}

}  // namespace

void add_gguf_operators(OperatorTable& table) { table.add("DequantizePacked", lower_dequantize_packed); }

}  // namespace tilewright::frontend
