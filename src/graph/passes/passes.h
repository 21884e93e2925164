// From the importer's graph to a graph of tasks, by one sequence of named passes. Some are always run. The others are
// rewrites, which a plan may turn on or off at each site.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace tilewright {

struct PassOptions {
  // Without it each stage becomes a task of its own, and every tensor that the model names is kept.
  bool simplify_and_fuse = true;
  bool exact = false;         // Plain sums only: see graph/passes/exactness.h.
  bool packs_weights = true;  // An accelerator lays weights out itself, and wants them folded.
  Rewrites rewrites;
  std::function<void(std::string_view pass, const Graph&)> after_pass;
};

// Tensors keep their ids, names and meaning; unused ones lose their step and their data.
Graph optimise(Graph graph, const PassOptions& options = {});

// Why a rewrite from a log is not one that this version can make.
std::optional<std::string> objection_to(const Rewrite& rewrite);

// The passes that are always run, each of which keeps what the graph computes.
void remove_dead_steps(Graph& graph);
// In a decoder, replaces a broadcast extent with the plain one that the model requires it to equal.
void settle_broadcasts(Graph& graph);
void share_unrolled_steps(Graph& graph);
// Turns products of dequantised bytes into products of bytes, and lets every other reader dequantise for itself.
void keep_integers(Graph& graph);
// Keeps quantised weights, and those of a decoder, in their own width: see graph/patterns/stored_weights.h.
void keep_weights_packed(Graph& graph);
// Gives each integer contraction one multiplier and one shift for each channel, in place of its scales and a division.
void fold_requantisation(Graph& graph);
// Evaluates stages that read only constants, and writes the constants of formulas into the bodies.
void fold_constants(Graph& graph);
// Common subexpression elimination: makes readers of a stage that repeats an earlier one read that one.
void merge_equal_stages(Graph& graph);
// Turns (sum(x * w) + b) * s + t into sum(x * w') + b', which folds batch normalisation.
void fold_scales_into_weights(Graph& graph);

}  // namespace tilewright
