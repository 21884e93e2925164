// Who makes and who reads each tensor of one block, kept up to date while a pass rewrites its stages.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"

namespace tilewright {

// Steps are known by their position in the block.
class Dataflow {
 public:
  Dataflow(const Graph& graph, Block& block);

  std::size_t size() const { return block_.steps.size(); }
  bool is_stage(std::size_t step) const;
  Stage stage(std::size_t step) const;
  TensorId output(std::size_t step) const { return block_.steps[step].outputs[0]; }
  const TensorIds& inputs(std::size_t step) const { return block_.steps[step].inputs; }

  // The stage of this block that computes a tensor.
  std::optional<std::size_t> producer(TensorId id) const;
  // The stages that load a stage's output.
  const std::set<std::size_t>& readers(std::size_t step) { return readers_[output(step)]; }
  // Whether something other than this block's stages needs the output in memory.
  bool escapes(std::size_t step) const { return escaping_.contains(output(step)); }

  // Gives a stage a body that has `absorbed` inlined into it.
  void absorb(std::size_t step, std::size_t absorbed, const Expr& body);
  // Forgets what a stage reads, once nothing reads it.
  void retire(std::size_t step);

 private:
  const Graph& graph_;
  Block& block_;
  std::unordered_map<TensorId, std::size_t> producers_;
  std::unordered_map<TensorId, std::set<std::size_t>> readers_;
  std::unordered_set<TensorId> escaping_;
};

// Adds each step before the one at that position.
void insert_before(Block& block, std::map<std::size_t, Step> added);
void set_body(Step& step, const Expr& body);
void add_origins(std::vector<Origin>& origins, const std::vector<Origin>& more);

// The elements of a shape, with one number for every open size. It serves only to compare shapes.
std::int64_t nominal_count(const Exprs& extents);

// The distinct loads of one tensor.
Exprs loads_of(const Expr& body, TensorId id);

// `body` with each load of a tensor replaced by the stage that computes it.
Expr inlined(const Expr& body, TensorId id, const Stage& producer);

}  // namespace tilewright
