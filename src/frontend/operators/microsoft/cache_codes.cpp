#include "frontend/operators/microsoft/cache_codes.h"

#include "frontend/operators/microsoft/block_quantised.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {

CacheCodes::CacheCodes(const Node& node, const Tensor& scales, std::int64_t bits, const Expr& heads,
                       const Expr& features)
    : node_(node), bits_(bits) {
  if (bits != 4 && bits != 8) node.fail("the attribute 'kv_cache_bit_width' must be 4 or 8");
  const Expr count = product(scales.shape);
  node.require(Expr(scales.type == DType::kFloat32) && (eq(count, 1) || eq(count, heads * features)), "the scales ",
               scales, " of its cache must be one float, or one for each head and feature");
  const Tensor list = reshaped(node, scales, {count});
  scales_ =
      node.compute({heads, features}, [&](const Exprs& i) { return list({min(i[0] * features + i[1], count - 1)}); });
}

Tensor CacheCodes::encoded(const Tensor& x) const {
  const int half = 1 << (bits_ - 1);
  Tensor codes = node_.compute(x.shape, [&](const Exprs& i) {
    const Expr scale = cast(x.type, scales_({i[1], i[3]}));
    const Expr steps = clamp(unary(Op::kRound, x(i) * select(eq(scale, 0), 1, 1 / scale)), -half, half - 1);
    return bits_ == 8 ? cast(DType::kInt8, steps) : cast(DType::kUInt8, steps + half);
  });
  return bits_ == 8 ? codes : packed(node_, codes, bits_);
}

Tensor CacheCodes::unscaled(const Tensor& codes, DType type) const {
  if (bits_ == 8) return converted(node_.builder(), codes, type);
  return mapped(node_, unpacked(node_, codes, bits_, scales_.extent(1)),
                [&](const Expr& code) { return cast(type, code) - (1 << (bits_ - 1)); });
}

Tensor CacheCodes::scaled(const Tensor& x) const {
  const Expr sharing = floor_div(x.extent(1), scales_.extent(0));
  node_.require(eq(sharing * scales_.extent(0), x.extent(1)), "the heads of ", x, " must be a multiple of the cache's");
  return node_.compute(x.shape,
                       [&](const Exprs& i) { return x(i) * cast(x.type, scales_({floor_div(i[1], sharing), i[3]})); });
}

}  // namespace tilewright::frontend
