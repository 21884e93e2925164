// Reading shapes, axes and counts out of tensors.
//
// Such a value is a constant, a formula of sizes, or known only from data. Lowerings write one formula for all three,
// and the simplifier reduces it to what is known.
#pragma once

#include <optional>
#include <string_view>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// A count that ranks depend on, such as the length of a list of axes. If it is open this splits, for each value up to
// `most`. `what` names it.
std::int64_t late_count(const Node& node, const Expr& count, std::string_view what,
                        std::int64_t most = kHighestLateRank);

// Every element, resolved. A tensor of open length must have the `expected` one, or else this splits.
Exprs elements_of(const Node& node, const Tensor& tensor, std::optional<std::int64_t> expected = {});
Exprs integers_of(const Node& node, const Tensor& tensor, std::optional<std::int64_t> expected = {});
// A list that was an attribute in early opsets and is an input in later ones. Empty if it is neither.
Exprs integers_of(const Node& node, std::string_view attribute, int input, std::optional<std::int64_t> expected = {});

// The only element, as a load and resolved.
Expr only_element(const Node& node, const Tensor& tensor);
Expr scalar_of(const Node& node, const Tensor& tensor);

// Whether an expression is made of sizes and integers alone.
bool is_size(const Expr& value);
// False may also mean that no proof was found.
bool never_one(const Expr& extent);
// A value as a size, which extents and indices may use. Only `signed_size_of` allows a negative one.
Expr size_of(const Node& node, const Expr& value);
Expr signed_size_of(const Node& node, const Expr& value);
Shape shape_of(const Node& node, const Exprs& values);

// An index that counts from the back if it is negative, counted from the front.
Expr from_front(const Expr& index, const Expr& extent);

// For each axis of a tensor, a bool that says whether it is chosen.
using AxisFlags = Exprs;
AxisFlags listed_axes(const Node& node, const Exprs& axes, int rank);
AxisFlags axis_range(int first, int end, int rank);

// For each axis, its value from a list that goes with `axes`, or else its default. No `axes` means 0, 1, 2, ...
Exprs spread_over_axes(const Node& node, const Exprs& axes, const Exprs& values, Exprs defaults);

// The `rank` extents that are not flagged.
Shape without_axes(const Node& node, const Shape& shape, const AxisFlags& flags, int rank);

Expr simpler_of(const Expr& a, const Expr& b);

// Requires two extents to be equal, and gives the one to go on with.
template <typename... Parts>
Expr same_extent(const Node& node, const Expr& a, const Expr& b, const Parts&... otherwise) {
  node.require(eq(a, b), otherwise...);
  return simpler_of(a, b);
}

// Parts of shapes and lists of indices.
Exprs part(const Exprs& all, int first, int end);
inline Exprs part(const Exprs& all, int first) { return part(all, first, static_cast<int>(all.size())); }
Exprs joined(Exprs front, const Exprs& back);
Exprs replaced(Exprs all, int position, const Expr& value);

// The axes r0, r1, ... of a reduction.
Exprs reduction_axes(const Shape& extents);

inline Expr within(const Expr& index, const Expr& extent) { return 0 <= index && index < extent; }

// `within`, for an index that overshoots by at most `before` or `after`. A side with no margin is not tested.
Expr inside_margins(const Expr& index, const Expr& extent, const Expr& before, const Expr& after);

std::string bracketed(const Exprs& values);

}  // namespace tilewright::frontend
