// Joins the products that read the same rows, such as a decoder's queries, keys and values, into one.
#include <algorithm>
#include <ranges>

#include "graph/dataflow.h"
#include "graph/patterns/stored_weights.h"
#include "graph/rewrites/rewrites.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostSiblings = 4;

struct Sibling {
  std::size_t step = 0;
  PackedProduct product;
  Keeping keeping = Keeping::kPacked;

  const Expr& width() const { return extent_of(product.column); }
  bool can_join(const Sibling& other) const {
    return product.reduction[1] == other.product.reduction[1] && product.column->name == other.product.column->name &&
           keeping == other.keeping && product.weights.has_format_of(other.product.weights);
  }
};

using Family = std::vector<Sibling>;

std::vector<Family> families_in(const Graph& graph, Block& block) {
  const Dataflow flow(graph, block);
  std::vector<Family> families;
  std::unordered_map<Expr, std::vector<std::size_t>> by_rows;
  for (std::size_t step = 0; step < flow.size(); ++step) {
    if (!flow.is_stage(step) || flow.escapes(step)) continue;
    const auto [shape, body] = flow.stage(step);
    const std::optional<PackedProduct> product = packed_product_in(body, graph);
    if (!product || product->has_experts() || body != product->reduction || product->column != axes_of(shape).back())
      continue;
    const Sibling sibling{step, *product, graph[loaded_tensors(product->weights.number).front()].keeping};
    std::vector<std::size_t>& known = by_rows[product->rows];
    const auto open = std::ranges::find_if(known, [&](std::size_t family) {
      return families[family].size() < kMostSiblings && sibling.can_join(families[family].front());
    });
    if (open != known.end()) {
      families[*open].push_back(sibling);
    } else {
      known.push_back(families.size());
      families.push_back({sibling});
    }
  }
  return families;
}

// Returns the step of the joint product, and makes each sibling a view of its columns.
Step joined(const Family& family, Graph& graph, Block& block) {
  Shape shape = graph[block.steps[family.front().step].outputs[0]].type.shape;
  shape.back() = 0;
  for (const Sibling& sibling : family) shape.back() = shape.back() + sibling.width();
  const Expr column = axes_of(shape).back();
  Step step{.outputs = {graph.add_tensor({.type = {DType::kFloat32, shape}})}};

  PackedProduct product = family.front().product;
  for (Expr start = 0; const Sibling& sibling : family) {
    const StoredWeights own = sibling.product.weights.with_parts(
        [&](const Expr& part) { return substitute(part, {{column->name, column - start}}); });
    for (const auto part : {&StoredWeights::number, &StoredWeights::zero, &StoredWeights::scale})
      product.weights.*part = select(column < start, product.weights.*part, own.*part);

    Step& view = block.steps[sibling.step];
    Exprs indices = axes_of(graph[view.outputs[0]].type.shape);
    indices.back() = indices.back() + start;
    set_body(view, load(DType::kFloat32, step.outputs[0], indices));
    add_origins(step.origins, view.origins);
    start = start + sibling.width();
  }
  set_body(step, product.rebuilt());
  return step;
}

}  // namespace

void join_siblings(Graph& graph, const IsWanted& is_wanted) {
  if (!graph.is_decoder) return;
  for_each_block(graph.main, [&](Block& block) {
    std::map<std::size_t, Step> products;  // By the step that each goes before.
    for (const Family& family : families_in(graph, block)) {
      if (family.size() > 1 && is_wanted(block.steps[family.front().step].outputs[0]))
        products.emplace(family.front().step, joined(family, graph, block));
    }
    insert_before(block, std::move(products));
  });
}

}  // namespace tilewright
