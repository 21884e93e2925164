// The rewrites of stages, each of which keeps what the graph computes. graph/passes/passes.cpp names and orders them.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace tilewright {

// A rewrite asks this just before it changes something. It passes the tensor that each comment below names.
using IsWanted = std::function<bool(TensorId)>;

// Makes one product of a decoder's packed ones that read the same rows. At the first of them.
void join_siblings(Graph& graph, const IsWanted& is_wanted);
// Lets a layer read the pieces of a shuffled concatenation where they lie, and copies only what other readers need. At
// the shuffled tensor.
void undo_shuffles(Graph& graph, const IsWanted& is_wanted);
// Inlines the element-wise stages between a product and a reshape that restores its shape. At that reshape.
void cancel_reshapes(Graph& graph, const IsWanted& is_wanted);
// Moves a reduction into the last element-wise stage that is all that depends on it. At the reduction.
void fuse_epilogues(Graph& graph, const IsWanted& is_wanted);
// Makes one layer of those with float weights that read the same input and end alike. At the first of them.
void merge_float_siblings(Graph& graph, const IsWanted& is_wanted);
// Inlines a view into all its readers, and arithmetic where that computes nothing twice. At what is inlined.
void inline_stages(Graph& graph, const IsWanted& is_wanted);
// Lets a matrix product scale its operand as it reads it. A packed product, and a decoder's attention, compute any
// operand, since they copy it first. At the operand.
void fuse_prologues(Graph& graph, const IsWanted& is_wanted);
// Lets a product with a softmax divide its totals, instead of every term. At the product.
void defer_normalisations(Graph& graph, const IsWanted& is_wanted);
// Gives a long reduction to one number a stage of partial results, which threads can share. At the reduction.
void split_reductions(Graph& graph, const IsWanted& is_wanted);
// Replaces every Compute step with RunTask steps, where the stages of graph/rewrites/groups.h share one. At the last
// stage of such a group.
void extract_tasks(Graph& graph, const IsWanted& is_wanted);
// Makes one task of a layer and the product or the normalisation that alone reads it. At the output of the latter.
void chain_tasks(Graph& graph, const IsWanted& is_wanted);
// Makes one use of a task a workload of its own, so that it can have another schedule than its equals. At its output.
void separate_tasks(Graph& graph, const IsWanted& is_wanted);

}  // namespace tilewright
