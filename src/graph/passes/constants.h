// Computing with a graph's constants while it is being rewritten.
#pragma once

#include "graph/graph.h"

namespace tilewright {

// `body` with the scalars that belong to a formula, and so to its task, in place of their loads.
Expr with_literals(const Graph& graph, const Expr& body);

// Whether a value is known at build time for every point of its axes.
bool is_constant(const Graph& graph, const Expr& value);

// The elements of such a value, with one dimension for each of `axes_in(value)`.
Array table_of(const Graph& graph, const Expr& value);

// A load of a new constant that holds that table.
Expr tabulated(Graph& graph, const Expr& value);

}  // namespace tilewright
