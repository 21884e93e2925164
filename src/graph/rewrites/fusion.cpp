// The rewrites that merge stages, each by inlining a producer into its readers.
#include <algorithm>
#include <map>
#include <ranges>

#include "graph/dataflow.h"
#include "graph/passes/constants.h"
#include "graph/patterns/stored_weights.h"
#include "graph/rewrites/rewrites.h"
#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

constexpr std::ptrdiff_t kMostLoadsInReduction = 10;

// Compile time grows with the body, and past this size fusing saves next to nothing. The size as a tree is limited too,
// because shared subexpressions are duplicated under each select, and each reshape in a chain doubles the index
// expressions.
bool is_small_enough(const Expr& body) {
  constexpr int kMostNodes = 300;
  constexpr int kLargestTree = 3000;
  return (is_of_sizes(*body) || body->tree_size <= kLargestTree) && node_count(body) <= kMostNodes;
}

// Whether `load` reads each element of its tensor exactly once, with the axes in any order.
bool is_permutation(const Expr& load, const Shape& loaded, const Shape& reader) {
  Exprs indices;
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    if (loaded[i].is(1) && load[i].is(0)) continue;
    if (load[i].op() != Op::kAxis || extent_of(load[i]) != loaded[i]) return false;
    indices.push_back(load[i]);
  }
  Exprs axes = axes_of(reader);
  std::erase(axes, Expr(0));
  return std::ranges::is_permutation(indices, axes);
}

// Follows element-wise readers in program order. The epilogue may end wherever no earlier member has a reader left.
void fuse_epilogue(Dataflow& flow, std::size_t reduction, std::vector<bool>& claimed, const IsWanted& is_wanted) {
  std::map<std::size_t, Stage> members{{reduction, flow.stage(reduction)}};
  std::set<std::size_t> waiting = flow.readers(reduction);
  std::size_t last = reduction;
  while (!waiting.empty() && !flow.escapes(members.rbegin()->first)) {
    const std::size_t next = waiting.extract(waiting.begin()).value();
    Stage stage = flow.stage(next);
    if (claimed[next] || stage.body->contains(Op::kReduce)) break;
    bool element_wise = true;
    for (const auto& [member, producer] : members) {
      for (const Expr& load : loads_of(stage.body, flow.output(member))) {
        element_wise = element_wise && is_permutation(load, producer.shape, stage.shape);
      }
    }
    if (!element_wise) break;
    for (const auto& [member, producer] : members) stage.body = inlined(stage.body, flow.output(member), producer);
    if (collect(stage.body, Op::kReduce).size() != 1 || !is_small_enough(stage.body)) break;
    members.emplace(next, stage);
    if (waiting.empty()) last = next;
    waiting.insert(flow.readers(next).begin(), flow.readers(next).end());
  }
  if (last != reduction && !is_wanted(flow.output(reduction))) last = reduction;
  // Latest first, so that the nodes end up in the model's order.
  for (auto member = std::make_reverse_iterator(members.find(last)); member != members.rend(); ++member) {
    const std::size_t step = member->first;
    flow.absorb(last, step, inlined(flow.stage(last).body, flow.output(step), flow.stage(step)));
    flow.retire(step);
    claimed[step] = true;
  }
  claimed[last] = true;
}

// Only moves data, along indices that a schedule can reason about.
bool is_view(const Expr& body) {
  const auto is_regular = [](const Expr& load) { return std::ranges::all_of(load->operands, is_regular_index); };
  // A table of indices that are worked out in floats is no view, though it loads nothing.
  if (body.type() == DType::kInt64 && body->contains(Op::kFloor)) return false;
  return arithmetic_cost(body) == 0 && std::ranges::all_of(collect(body, Op::kLoad), is_regular);
}

bool reads_each_element_once(const Expr& load, const Shape& loaded, const Stage& reader) {
  Exprs axes = axes_of(reader.shape);
  std::erase(axes, Expr(0));
  const std::optional<Expr> reduction = reduction_in(reader.body);
  if (reduction && std::ranges::contains(collect(*reduction, Op::kLoad), load)) {
    if (has_window(load, reduction_axes(*reduction))) return false;
    std::ranges::copy(reduction_axes(*reduction), std::back_inserter(axes));
  }
  if (!std::ranges::all_of(axes, [&](const Expr& axis) { return depends_on(load, axis); })) return false;
  Shape extents;
  std::ranges::transform(axes, std::back_inserter(extents), extent_of);
  // Under a select, as in a concatenation, only a part of the reader's elements load it.
  return reader.body->contains(Op::kSelect) || nominal_count(extents) <= nominal_count(loaded);
}

bool computes_nothing_twice(const Stage& producer, TensorId id, const Stage& reader) {
  constexpr std::size_t kMostPieces = 4;
  const Exprs loads = loads_of(reader.body, id);
  return loads.size() <= (reader.body->contains(Op::kSelect) ? kMostPieces : 1) && !is_contraction(reader.body) &&
         std::ranges::all_of(loads,
                             [&](const Expr& load) { return reads_each_element_once(load, producer.shape, reader); });
}

bool is_cheap_operand(const Dataflow& flow, std::size_t step, const Stage& reader) {
  const Stage producer = flow.stage(step);
  if (!is_contraction(reader.body) || arithmetic_cost(producer.body) > 1) return false;
  // The last stage of a softmax or a normalisation belongs with its rows' reductions.
  const auto is_row_statistic = [&](TensorId input) {
    const std::optional<std::size_t> source = flow.producer(input);
    return source && flow.stage(*source).body->contains(Op::kReduce) && !is_contraction(flow.stage(*source).body);
  };
  const auto is_regular = [](const Expr& load) { return std::ranges::all_of(load->operands, is_regular_index); };
  const Exprs axes = reduction_axes(reduction_in(reader.body).value());
  const Exprs loads = loads_of(reader.body, flow.output(step));
  return loads.size() == 1 && !has_window(loads[0], axes) &&
         std::ranges::none_of(flow.inputs(step), is_row_statistic) &&
         std::ranges::all_of(collect(producer.body, Op::kLoad), is_regular);
}

// Whether the reader's kernel evaluates the operand once, into a copy of its own.
bool is_copied_operand(const Graph& graph, const Dataflow& flow, std::size_t step, const Stage& reader) {
  constexpr int kCheap = 2;
  const Exprs loads = loads_of(reader.body, flow.output(step));
  if (loads.size() != 1 || !is_contraction(reader.body)) return false;
  const Expr sum = reduction_in(reader.body).value();
  if (!std::ranges::contains(collect(sum, Op::kLoad), loads[0])) return false;
  if (const auto product = packed_product_in(reader.body, graph)) return depends_on(loads[0], product->step);
  const auto is_weight = [&](const Expr& factor) { return is_constant(graph, factor); };
  if (!graph.is_decoder || !is_float(sum.type()) || std::ranges::any_of(sum[0]->operands, is_weight)) return false;
  // Attention copies its queries once, but reads keys and values again for each block of those.
  const Stage producer = flow.stage(step);
  const bool is_query = loads[0] == sum[0][0] && extent_of(sum[1]).op() == Op::kConstant;
  return is_query ? !producer.body->contains(Op::kMath)
                  : loads[0] != sum[0][0] && arithmetic_cost(producer.body) <= kCheap;
}

// Whether the reader would choose among a concatenation's pieces by a division, as after a channel shuffle. Its loops
// could then not be split into one range for each piece.
bool interleaves(const Stage& concatenation, TensorId id, const Stage& reader) {
  return std::ranges::any_of(loads_of(reader.body, id), [&](const Expr& load) {
    return std::ranges::any_of(collect(concatenation.at(load->operands), Op::kSelect), [](const Expr& choice) {
      Exprs divisions = collect(choice[0], Op::kFloorDiv);
      divisions.append_range(collect(choice[0], Op::kFloorMod));
      return std::ranges::any_of(divisions, [](const Expr& division) { return division->contains(Op::kAxis); });
    });
  });
}

// Whether each lane of a vector would need an address of its own: an axis that may fill the lanes goes through a
// division among open sizes, and splitting the axis would not remove that.
bool is_tangled(const Stage& stage, const Graph& graph) {
  Exprs along = reduction_in(stage.body).transform(reduction_axes).value_or(Exprs{});
  if (!stage.shape.empty()) along.push_back(axes_of(stage.shape).back());
  Exprs offsets;
  for (const Expr& load : collect(stage.body, Op::kLoad))
    offsets.push_back(flatten_index(load->operands, graph[load->id()].type.shape));
  Exprs divisions = collect(offsets, Op::kFloorDiv);
  divisions.append_range(collect(offsets, Op::kFloorMod));
  return std::ranges::any_of(std::views::cartesian_product(divisions, along), [](const auto& pair) {
    const auto& [division, axis] = pair;
    if (axis.is(0) || !depends_on(division[0], axis)) return false;
    const bool splits = division[0] == axis && floor_mod(extent_of(axis), division[1]).is(0);
    return !splits && (division[1]->contains(Op::kSize) || axis->contains(Op::kSize));
  });
}

// A copy that is tangled anyway may as well be made by its reader, unless that has much more work to do.
bool loses_vectors(const Stage& producer, const Stage& reader, const Expr& fused, const Graph& graph) {
  return fused->contains(Op::kSize) && is_tangled({reader.shape, fused}, graph) && !is_tangled(reader, graph) &&
         (fused->contains(Op::kReduce) || !is_tangled(producer, graph) ||
          nominal_count(reader.shape) > 2 * nominal_count(producer.shape));
}

// Whether the reader looks up whole rows of a transposition's result, which would be scattered in its source.
bool looks_up_transposed_rows(const Stage& view, TensorId id, const Stage& reader) {
  if (view.body.op() != Op::kLoad || view.shape.empty() || view.body->operands.empty()) return false;
  const Expr along_row = axes_of(view.shape).back();
  if (along_row.is(0) || depends_on(view.body->operands.back(), along_row)) return false;
  const Exprs loads = loads_of(reader.body, id);
  return loads.size() > 1 && std::ranges::all_of(loads, [](const Expr& load) {
           return !reads_memory(load->operands.back()) && std::ranges::any_of(load->operands, reads_memory);
         });
}

bool has_too_many_loads(const Expr& body, const Graph& graph) {
  const auto is_read_in_place = [&](const Expr& load) { return !is_packed(graph[load->id()].keeping); };
  const std::optional<Expr> reduction = reduction_in(body);
  return reduction && std::ranges::count_if(collect(*reduction, Op::kLoad), is_read_in_place) > kMostLoadsInReduction;
}

// Goes from the last stage to the first, so that a reader is complete when its producers are judged.
template <typename ShouldInline>
void inline_where(Graph& graph, const IsWanted& is_wanted, const ShouldInline& should_inline) {
  for_each_block(graph.main, [&](Block& block) {
    Dataflow flow(graph, block);
    for (std::size_t step = flow.size(); step-- > 0;) {
      if (!flow.is_stage(step) || flow.escapes(step) || flow.stage(step).body->contains(Op::kReduce)) continue;
      // Only a kernel of its own can look a row up in packed weights.
      if (std::ranges::any_of(flow.inputs(step), [&](TensorId id) { return is_packed(graph[id].keeping); })) continue;
      const std::set<std::size_t> readers = flow.readers(step);
      for (const std::size_t reader : readers) {
        if (!should_inline(flow, step, flow.stage(reader), readers.size() == 1)) continue;
        const Expr body = inlined(flow.stage(reader).body, flow.output(step), flow.stage(step));
        if (has_too_many_loads(body, graph)) continue;
        if (!is_small_enough(body) || loses_vectors(flow.stage(step), flow.stage(reader), body, graph)) continue;
        if (is_wanted(flow.output(step))) flow.absorb(reader, step, body);
      }
      if (flow.readers(step).empty()) flow.retire(step);
    }
  });
}

}  // namespace

void fuse_epilogues(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    Dataflow flow(graph, block);
    std::vector<bool> claimed(flow.size());
    for (std::size_t step = 0; step < flow.size(); ++step) {
      if (flow.is_stage(step) && !claimed[step] && flow.stage(step).body->contains(Op::kReduce)) {
        fuse_epilogue(flow, step, claimed, is_wanted);
      }
    }
  });
}

void inline_stages(Graph& graph, const IsWanted& is_wanted) {
  inline_where(graph, is_wanted, [](const Dataflow& flow, std::size_t step, const Stage& reader, bool is_only_reader) {
    const Stage producer = flow.stage(step);
    // A contraction cuts its loops where the pieces of a concatenation meet. Other reductions would have to mask them.
    const bool is_concatenation = collect(producer.body, Op::kLoad).size() > 1 && is_view(producer.body);
    if (is_concatenation && reader.body->contains(Op::kReduce) && !is_contraction(reader.body)) return false;
    if (is_concatenation && interleaves(producer, flow.output(step), reader)) return false;
    if (looks_up_transposed_rows(producer, flow.output(step), reader)) return false;
    return is_view(producer.body) || (is_only_reader && computes_nothing_twice(producer, flow.output(step), reader));
  });
}

void fuse_prologues(Graph& graph, const IsWanted& is_wanted) {
  inline_where(graph, is_wanted, [&](const Dataflow& flow, std::size_t step, const Stage& reader, bool is_only_reader) {
    return is_only_reader && (is_cheap_operand(flow, step, reader) || is_copied_operand(graph, flow, step, reader));
  });
}

}  // namespace tilewright
