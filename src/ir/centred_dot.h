// A dot product whose unsigned bytes have had 128 taken off. They are then signed, like the other factor's, which is
// all that Arm's instruction takes.
#pragma once

#include "ir/expr.h"

namespace tilewright {

inline Expr word_of_128s() { return Expr::integer(DType::kInt32, static_cast<std::int32_t>(0x80808080)); }

inline Expr centred_dot(const Expr& unsigned_bytes, const Expr& signed_bytes) {
  return binary(Op::kDotBytes, unsigned_bytes, signed_bytes) - binary(Op::kDotBytes, word_of_128s(), signed_bytes);
}

inline bool is_centred_dot(const Expr& term) {
  return term.op() == Op::kSub && term[0].op() == Op::kDotBytes && term == centred_dot(term[0][0], term[0][1]);
}

}  // namespace tilewright
