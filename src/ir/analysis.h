// What kind of work an expression is, told from its structure and never from an operator's name.
#pragma once

#include <optional>

#include "ir/stage.h"

namespace tilewright {

std::optional<Expr> reduction_in(const Expr& body);
Exprs reduction_axes(const Expr& reduction);
// How many terms a stage reduces, over all of its elements.
Expr reduced_terms(const Stage& stage);

// The axes that a value depends on, in order of appearance.
Exprs axes_in(const Expr& expr);

// A sum of products in which some element of a factor serves several outputs: a matrix product or a convolution.
bool is_contraction(const Expr& body);
// No word holds more factors, so a narrow sum has several steps.
inline constexpr std::int64_t kLongestSumLeftInFloats = 8;
// A longer contraction of floats that is not depthwise: there the factors share an output axis, and only one has
// others.
bool is_float_matrix_product(const Expr& body);

// Whether an index slides: it adds one of the reduction's axes to another axis.
bool has_window(const Expr& load, const Exprs& reduction_axes);

// Made of sums, products and divisions of axes and sizes alone.
bool is_regular_index(const Expr& index);

// Roughly the vector instructions that an element costs. Loads, indices and a reduction's inside are free.
int arithmetic_cost(const Exprs& values);
inline int arithmetic_cost(const Expr& value) { return arithmetic_cost(Exprs{value}); }

int node_count(const Expr& expr);

// The distinct terms of a chain of &&.
Exprs conjuncts(const Expr& condition);

}  // namespace tilewright
