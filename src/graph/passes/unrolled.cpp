// The steps of an unrolled recurrence differ only in which row of the sequence they read. With that number as an
// input they are one task, which is compiled and tuned once.
#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "graph/dataflow.h"
#include "graph/passes/passes.h"

namespace tilewright {
namespace {

constexpr std::size_t kFewestSteps = 8;

using Index = std::function<Expr(std::int64_t number, const Expr& extent)>;

// Replaces each constant index that chooses among several rows of a tensor that is no constant.
Expr with_rows(const Graph& graph, const Expr& body, const Index& index) {
  return with_loads(body, [&](const Expr& part, Exprs indices) {
    const TensorInfo& tensor = graph[part->id()];
    const Shape shape = tensor.constant ? Shape{} : tensor.type.shape;
    for (auto [given, extent] : std::views::zip(indices, shape)) {
      if (given.as_integer() && !extent.is(1)) given = index(given->integer, extent);
    }
    return load(part.type(), part->id(), indices);
  });
}

// Equal for stages that differ only in their rows and in which tensors they read.
std::uint64_t outline_of(const Graph& graph, const Step& step, const Expr& body_without_rows) {
  const Expr anonymous = with_loads(body_without_rows, [&](const Expr& part, const Exprs& indices) {
    return load(part.type(), static_cast<int>(std::ranges::find(step.inputs, part->id()) - step.inputs.begin()),
                indices);
  });
  return anonymous->hash + product(graph[step.outputs[0]].type.shape)->hash;
}

}  // namespace

void share_unrolled_steps(Graph& graph) {
  struct Family {
    std::vector<Step*> steps;
    std::set<Dims> rows;
  };
  for_each_block(graph.main, [&](Block& block) {
    std::map<std::uint64_t, Family> families;
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr || compute->body->contains(Op::kSelect)) continue;
      Dims rows;
      const Expr body = with_rows(graph, compute->body, [&](std::int64_t number, const Expr&) {
        rows.push_back(number);
        return Expr(0);
      });
      if (rows.empty()) continue;
      Family& family = families[outline_of(graph, step, body)];
      family.steps.push_back(&step);
      family.rows.insert(rows);
    }
    const auto as_input = [&](std::int64_t number, const Expr& extent) {
      const TensorId id =
          graph.add_tensor({.type = {DType::kInt64, {}}, .constant = Array::of(DType::kInt64, {}, Dims{number})});
      return checked_index(load(DType::kInt64, id, {}), extent);
    };
    for (const Family& family : families | std::views::values) {
      if (family.rows.size() < kFewestSteps) continue;
      for (Step* step : family.steps) set_body(*step, with_rows(graph, std::get<Compute>(step->action).body, as_input));
    }
  });
}

}  // namespace tilewright
