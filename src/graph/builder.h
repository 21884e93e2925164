// Builds a graph step by step. Operators are written against this:
//
//   const Expr k = axis("r0", a.extent(1));
//   const Tensor y = builder.compute({a.extent(0), b.extent(1)},
//                                    [&](const Exprs& i) { return sum({k}, a({i[0], k}) * b({k, i[1]})); });
//
// Reduction axes are named r0, r1, ..., which are names that the importer never gives to a size.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"

namespace tilewright {

struct Tensor {
  TensorId id = -1;
  DType type = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  const Expr& extent(int axis) const { return shape[static_cast<std::size_t>(axis)]; }
  Expr operator()(Exprs indices) const;
};

class GraphBuilder {
 public:
  GraphBuilder();

  // The node to which the following steps belong.
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  Tensor parameter(TensorType type);  // Of the open block.
  Tensor constant(Array data);
  // `element` gets the axes of `shape`, and may use one reduction, outside any select.
  Tensor compute(Shape shape, const std::function<Expr(const Exprs&)>& element);
  // A tensor of the given elements, in row-major order: how sizes become data.
  Tensor from_elements(DType type, const Dims& dims, const Exprs& elements);

  // Adds any other step, and returns its outputs.
  std::vector<Tensor> add_step(Step step, const std::vector<TensorType>& outputs);
  void require(Require requirement);

  // A symbol that nothing has used yet, for an extent that a later step binds.
  Expr fresh_size();
  // An int64 expression as a size. If it depends on data, a step computes it and binds a fresh symbol.
  Expr as_size(const Expr& value);

  // An expression with the loads of constants and of small computed tensors replaced by their values, which may be
  // in terms of sizes. This is how shape arithmetic is folded. Loads of anything else remain.
  Expr resolve(const Expr& expr);
  // Every element of a tensor of constant shape, resolved.
  Exprs elements(const Tensor& tensor);

  // Whether a tensor follows from constants and sizes alone.
  bool is_known(TensorId id) const { return graph_[id].constant || known_.contains(id); }

  // A point in the open block, to which a lowering that is given up can return.
  struct Mark {
    std::size_t steps = 0;
    TensorId tensors = 0;
    int fresh_sizes = 0;
  };
  Mark mark() const;
  void rewind(const Mark& mark);
  // Whether an expression holds a tensor or a size that was made after the mark.
  static bool is_newer(const Expr& expr, const Mark& mark);

  // Steps go to the innermost open block.
  void open_block();
  Block close_block(const std::vector<Tensor>& results);

  Tensor tensor(TensorId id) const;
  Graph& graph() { return graph_; }
  Graph finish(const std::vector<Tensor>& outputs) &&;

 private:
  Expr resolve_load(const Expr& load);
  // A symbol to which a step binds the value.
  Expr bound_size(const Expr& value);

  Graph graph_;
  std::vector<Block> open_blocks_;
  std::vector<std::unordered_map<Expr, Expr>> open_sizes_;  // What `bound_size` has bound in each open block.
  Origin origin_;
  int fresh_sizes_ = 0;
  std::unordered_map<TensorId, Expr> bodies_;  // Of the tensors that `resolve` looks through.
  std::unordered_map<Expr, Expr> resolved_;
  std::unordered_set<TensorId> known_;
};

// Whether a size holds one that `GraphBuilder::fresh_size` gave.
bool depends_on_data(const Expr& size);

}  // namespace tilewright
