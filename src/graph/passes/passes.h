// From the importer's graph to a graph of tasks.
#pragma once

#include "graph/graph.h"

namespace tilewright {

struct PassOptions {
  // Without it each stage becomes a task of its own, and every tensor that the model names is kept.
  bool simplify_and_fuse = true;
  bool exact = false;  // Plain sums only: see graph/passes/exactness.h.
};

// Replaces every Compute step with RunTask steps. Tensors keep their ids, names and meaning; unused ones lose their
// step and their data.
Graph optimise(Graph graph, const PassOptions& options = {});

// The passes, each of which keeps what the graph computes.

void remove_dead_steps(Graph& graph);
// Turns products of dequantised bytes into products of bytes, and lets every other reader dequantise for itself.
void keep_integers(Graph& graph);
// Gives each integer contraction one multiplier and one shift for each channel, in place of its scales and a division.
void fold_requantisation(Graph& graph);
// Evaluates stages that read only constants, and writes the constants of formulas into the bodies.
void fold_constants(Graph& graph);
// Makes readers of a stage that repeats an earlier one read that one.
void merge_equal_stages(Graph& graph);
// Moves each reduction into the last element-wise stage that is all that depends on it.
void fuse_epilogues(Graph& graph);
// Turns (sum(x * w) + b) * s + t into sum(x * w') + b', which folds batch normalisation.
void fold_scales_into_weights(Graph& graph);
// Inlines views into all their readers, and arithmetic where that computes nothing twice.
void inline_stages(Graph& graph);
// Lets a matrix product scale its operand as it reads it.
void fuse_prologues(Graph& graph);
// Lets a product with a softmax divide its totals, instead of every term.
void defer_normalisations(Graph& graph);
// Gives a long reduction to one number a stage of partial results, which threads can share.
void split_reductions(Graph& graph);
// With `group_stages`, some stages share a task: see groups.h.
void extract_tasks(Graph& graph, bool group_stages);

}  // namespace tilewright
