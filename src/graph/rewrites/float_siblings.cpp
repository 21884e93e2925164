// Merges layers of float weights that read the same input and end alike, as the two halves of a CSP block do, or an
// encoder's queries, keys and values. The joint layer has all their columns, and each becomes a view of its own.
#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/rewrites/rewrites.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostSiblings = 4;

struct Sibling {
  std::size_t step = 0;
  std::size_t column = 0;  // The position of the axis that only constants have.
  Exprs constants;         // Their loads.
  Expr outline;            // The body, with load number -1 - k for constant k.
};

Expr stand_in(const Expr& constant, std::size_t number) {
  return load(constant.type(), -1 - static_cast<int>(number), {});
}

std::optional<Sibling> as_sibling(const Graph& graph, std::size_t step, const Stage& stage) {
  if (!is_float_matrix_product(stage.body)) return std::nullopt;
  Sibling sibling{.step = step, .outline = stage.body};
  for (const Expr& part : collect(stage.body, Op::kLoad)) {
    const TensorInfo& tensor = graph[part->id()];
    if (is_packed(tensor.keeping)) return std::nullopt;
    if (!tensor.constant) continue;
    sibling.outline = replace(sibling.outline, part, stand_in(part, sibling.constants.size()));
    sibling.constants.push_back(part);
  }
  const Exprs axes = axes_of(stage.shape);
  const auto is_column = [&](const Expr& axis) { return !axis.is(0) && !depends_on(sibling.outline, axis); };
  if (std::ranges::count_if(axes, is_column) != 1) return std::nullopt;
  sibling.column = std::ranges::find_if(axes, is_column) - axes.begin();
  return stage.shape[sibling.column].op() == Op::kConstant ? std::optional(sibling) : std::nullopt;
}

Step merged(const std::vector<Sibling>& family, Graph& graph, Block& block) {
  const Sibling& first = family.front();
  const auto width_of = [&](const Sibling& one) {
    return graph[block.steps[one.step].outputs[0]].type.shape[one.column];
  };
  TensorType type = graph[block.steps[first.step].outputs[0]].type;
  type.shape[first.column] = std::ranges::fold_left(family | std::views::transform(width_of), Expr(0), std::plus{});
  const Expr column = axes_of(type.shape)[first.column];
  Step step{.outputs = {graph.add_tensor({.type = type})}};

  Exprs constants;
  for (Expr start = 0; const Sibling& sibling : family) {
    const Exprs own = substitute(sibling.constants, {{column->name, column - start}});
    if (constants.empty()) constants = own;
    for (auto [joint, part] : std::views::zip(constants, own)) joint = select(column < start, joint, part);
    Step& view = block.steps[sibling.step];
    Exprs indices = axes_of(graph[view.outputs[0]].type.shape);
    indices[first.column] = indices[first.column] + start;
    set_body(view, load(type.element, step.outputs[0], indices));
    add_origins(step.origins, view.origins);
    start = start + width_of(sibling);
  }
  Expr body = first.outline;
  for (std::size_t k = 0; k < constants.size(); ++k) body = replace(body, stand_in(constants[k], k), constants[k]);
  set_body(step, body);
  return step;
}

}  // namespace

void merge_float_siblings(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    const Dataflow flow(graph, block);
    std::vector<std::vector<Sibling>> families;
    std::unordered_map<Expr, std::size_t> latest;
    for (std::size_t step = 0; step < flow.size(); ++step) {
      const auto sibling =
          flow.is_stage(step) && !flow.escapes(step) ? as_sibling(graph, step, flow.stage(step)) : std::nullopt;
      if (!sibling) continue;
      std::size_t& family = latest.try_emplace(sibling->outline, families.size()).first->second;
      if (family < families.size() &&
          (families[family].size() == kMostSiblings || families[family][0].column != sibling->column))
        family = families.size();
      if (family == families.size()) families.emplace_back();
      families[family].push_back(*sibling);
    }
    std::map<std::size_t, Step> joints;
    for (const std::vector<Sibling>& family : families) {
      if (family.size() > 1 && is_wanted(flow.output(family.front().step)))
        joints.emplace(family.front().step, merged(family, graph, block));
    }
    insert_before(block, std::move(joints));
  });
}

}  // namespace tilewright
