#include "ir/dot.h"

#include "support/error.h"

namespace tilewright {

Expr Dot::operator()(const Expr& first_words, const Expr& second_words) const {
  check(first_words.type() == word && second_words.type() == word, "a dot product takes its own type of word");
  return Expr(ExprNode{.op = Op::kDot,
                       .type = sum,
                       .operands = {first_words, second_words},
                       .integer = std::bit_cast<std::int64_t>(*this)});
}

Stage Dot::plain_loops(std::int64_t blocks) const {
  const Shape shape{blocks, m, n};
  const Exprs i = axes_of(shape);
  const Expr r = axis("r0", k);
  const DType wide = is_half(sum) ? DType::kFloat32 : sum;
  const Expr term = cast(wide, load(first, 0, {i[0], i[1], r})) * cast(wide, load(second, 1, {i[0], i[2], r}));
  return {shape, cast(sum, cast(wide, load(sum, 2, i)) + reduce(Reducer::kSum, {r}, term))};
}

Expr Dot::centred(const Expr& unsigned_bytes, const Expr& signed_bytes) const {
  return (*this)(unsigned_bytes, signed_bytes) - (*this)(word_of_128s(), signed_bytes);
}

Expr Dot::word_of_128s() const { return Expr::integer(word, static_cast<std::int64_t>(0x8080808080808080)); }

bool is_centred_dot(const Expr& term) {
  return term.op() == Op::kSub && term[0].op() == Op::kDot && term == dot_of(*term[0]).centred(term[0][0], term[0][1]);
}

}  // namespace tilewright
