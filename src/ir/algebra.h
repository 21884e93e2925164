// The canonical form of int64 arithmetic: sums of products of atoms, where an atom is anything else.
//
// An index or a size is assumed not to overflow, since no tensor is that large. All other arithmetic is on data. It
// wraps, and only rules that hold modulo 2^64 apply to it unless its bounds are known. Data need not be loaded: with
// Range inlined, a model's hash of positions is a formula of axes. So it is told from an index by its form.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/expr.h"

namespace tilewright {

struct Addend {
  Expr product;  // An atom, or a product of atoms.
  std::int64_t coefficient = 1;
};

class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(const Expr& expr) { add(expr, 1); }

  void add(const Expr& expr, std::int64_t scale);
  Expr expr() const;

  std::vector<Addend> terms;
  std::int64_t constant = 0;
};

// The simplified form of an operator on two int64 operands, if it has one.
std::optional<Expr> simplify_index_operator(Op op, const Expr& a, const Expr& b);

// Whether a sum has a coefficient as large as `factor`, or a constant as large as `offset`, in magnitude.
bool has_large_terms(const ExprNode& sum, std::int64_t factor, std::int64_t offset);

// For the fields of a new node, in this order.
bool is_data(const ExprNode& node);
Interval bounds_of(const ExprNode& node);

// False may also mean that no proof was found.
bool provably_at_most(const Expr& a, const Expr& b);

// If `index` is `stride * axis` plus something free of the axis, that stride.
std::optional<Expr> stride_along(const Expr& index, const Expr& axis);

inline bool reads_memory(const Expr& expr) {
  return expr->contains(Op::kLoad) || expr->contains(Op::kRead) || expr->contains(Op::kVariable);
}

// Whether it holds nothing but sizes and constants.
inline bool is_of_sizes(const ExprNode& node) {
  return !node.contains(Op::kAxis) && !node.contains(Op::kLoad) && !node.contains(Op::kRead) &&
         !node.contains(Op::kVariable);
}

}  // namespace tilewright
