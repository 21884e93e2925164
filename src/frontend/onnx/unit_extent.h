// Compares two lowerings of the same nodes, for the runs in which one open extent is 1.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/graph.h"

namespace tilewright::frontend {

class UnitExtent {
 public:
  UnitExtent(const Graph& graph, Expr extent) : graph_(graph), extent_(std::move(extent)) {}

  bool are_equal(const Expr& a, const Expr& b) const { return at_one(a) == at_one(b); }

  // Whether `block` gives the results of `model`, and passes its own checks whenever `model` does. False may also mean
  // that no proof was found.
  bool can_stand_in(const Block& block, const Block& model);

 private:
  Expr at_one(const Expr& expr) const;
  // The conditions that the block requires. None if it does more than compute and check.
  std::optional<std::unordered_set<Expr>> number_tensors(const Block& block);
  Stage without_unit_axes(const Stage& stage) const;
  Expr without_unit_axes(const Expr& value) const;
  TensorId number_of(TensorId id) const;

  const Graph& graph_;
  Expr extent_;
  // Value numbering: tensors that differ only by axes of extent 1 get the id of the first of them.
  std::unordered_map<TensorId, TensorId> numbers_;
  std::unordered_multimap<Expr, std::pair<Shape, TensorId>> by_body_;
};

}  // namespace tilewright::frontend
