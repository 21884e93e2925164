// A nest is a stage with its layouts applied: axes, and what to write at each point. Loads name a buffer and take one
// flat offset, so the axes are free to be split, merged and cut until every address is linear in them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/rewrite.h"
#include "schedules/analysis/context.h"

namespace tilewright {

struct Write {
  Expr destination;  // A load.
  Expr value;
  Expr guard = true;  // Decides whether the value is stored. It is computed in any case.

  bool operator==(const Write&) const = default;
};

// Points are independent of each other. Only a nest of one write may hold a reduction.
struct Nest {
  Exprs axes;  // Outermost first.
  std::vector<Write> writes;

  const Expr& value() const { return writes.front().value; }
  const Expr& destination() const { return writes.front().destination; }
  std::optional<Expr> reduction() const;
  Exprs reduced_axes() const;  // Outermost first.
  // The destination, the value and the guard of each write.
  Exprs expressions() const;
  Exprs loads() const;
};

bool has_fixed_extents(const Exprs& axes);
// Binds several axes to the digits of one position.
void bind_digits(const Exprs& axes, const Expr& position, Bindings& bindings);

// An axis that is bound must be bound to the axes that replace it, and those listed in `axes`.
Nest substitute(const Nest& nest, const Bindings& bindings, Exprs axes);
Nest with_replaced(const Nest& nest, const Expr& old, const Expr& replacement);

// Splits axes that addresses divide, orders them as memory is ordered, and merges those that are contiguous everywhere:
//
//   for c < 64, h < 7, w < 7: y[c / 16 * 784 + h * 112 + w * 16 + c % 16]
//   for c0 < 4, hw < 49, c1 < 16: y[c0 * 784 + hw * 16 + c1]
Nest canonical(Nest nest, const Context& context);

// The values of an axis of constant extent at which a select in `value` changes sides, with 0 and the extent.
std::vector<std::int64_t> boundaries(const Expr& value, const Expr& axis);

// Canonical nests that together do the same, cut at the boundaries of the first `depth` axes. A concatenation becomes
// a copy for each piece, and padding becomes an interior and its borders.
std::vector<Nest> partition(const Nest& nest, std::size_t depth, const Context& context);
// Makes one nest of two pieces that fill the even and the odd elements of a row, so that whole vectors can be stored.
std::vector<Nest> with_pairs_joined(std::vector<Nest> pieces);

}  // namespace tilewright
