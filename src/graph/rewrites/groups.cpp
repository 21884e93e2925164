#include "graph/rewrites/groups.h"

#include <algorithm>
#include <ranges>

#include "graph/patterns/stored_weights.h"
#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

using Group = std::set<std::size_t>;

constexpr std::size_t kMostStages = 8;

Exprs reduced_axes(const Stage& stage) { return reduction_in(stage.body).transform(reduction_axes).value_or(Exprs{}); }

// Whether each index is the reader's own axis at that position, an axis that it reduces, or zero.
bool reads_by_rows(const Stage& reader, const Expr& load) {
  const Exprs reduced = reduced_axes(reader);
  return std::ranges::equal(load->operands, axes_of(reader.shape), [&](const Expr& index, const Expr& axis) {
    return index == axis || index.is(0) || std::ranges::contains(reduced, index);
  });
}

// Whether the reader's own axes choose a row, and it reduces nothing but the last axis.
bool reads_last_axis(const Stage& reader, const Expr& load) {
  const Exprs reduced = reduced_axes(reader);
  const auto chooses_row = [&](const Expr& index) {
    return index.is(0) || (index.op() == Op::kAxis && !std::ranges::contains(reduced, index));
  };
  const Exprs& indices = load->operands;
  return !indices.empty() && std::ranges::all_of(indices | std::views::take(indices.size() - 1), chooses_row) &&
         (!is_contraction(reader.body) || indices.back().is(0) || std::ranges::contains(reduced, indices.back()));
}

class Grouper {
 public:
  Grouper(const Graph& graph, Dataflow& flow) : graph_(graph), flow_(flow) {}

  std::optional<Group> rows(std::size_t last) {
    if (contracts(last)) return std::nullopt;
    // The partial results of a reduction to one number were made so that threads can share them.
    const bool ends_in_one_number = product(flow_.stage(last).shape).is(1);
    const Group group = grown(last, [&](std::size_t step, std::size_t reader, const Expr& load) {
      if (ends_in_one_number && reduces(step) && !product(flow_.stage(step).shape).is(1)) return false;
      return !contracts(step) && reads_by_rows(flow_.stage(reader), load);
    });
    return count_reductions(group) > 0 ? std::optional(group) : std::nullopt;
  }

  // A packed product with the statistics of its rows, as a normalisation has.
  std::optional<Group> packed_product(std::size_t last) {
    const Stage stage = flow_.stage(last);
    const std::optional<PackedProduct> product = packed_product_in(stage.body, graph_);
    if (!product) return std::nullopt;
    Exprs elsewhere = collect(replace(stage.body, product->reduction, 0.0F), Op::kLoad);
    elsewhere.append_range(collect(product->choice, Op::kLoad));
    return grown(last, [&](std::size_t step, std::size_t reader, const Expr& load) {
      const auto is_weight = [&](TensorId id) { return is_packed(graph_[id].keeping); };
      if (contracts(step) || !is_float(load.type()) || std::ranges::any_of(flow_.inputs(step), is_weight)) return false;
      if (reduces(step) &&
          (reduced_axes(flow_.stage(step)).size() != 1 || load->operands.empty() || !load->operands.back().is(0)))
        return false;
      return reader == last ? reads_last_axis(stage, load) && !std::ranges::contains(elsewhere, load)
                            : reads_by_rows(flow_.stage(reader), load);
    });
  }

  std::optional<Group> attention(std::size_t last) {
    if (!contracts(last) || has_weights(last)) return std::nullopt;
    const Group group = grown(last, [&](std::size_t step, std::size_t reader, const Expr& load) {
      if (contracts(step) && (reader == last || has_weights(step))) return false;
      return reads_last_axis(flow_.stage(reader), load) && (reader == last || reads_by_rows(flow_.stage(reader), load));
    });
    const auto products = std::ranges::count_if(group, [&](std::size_t step) { return contracts(step); });
    return products == 2 && count_reductions(group) > 2 ? std::optional(group) : std::nullopt;
  }

  std::optional<Group> window(std::size_t last) {
    const Stage reader = flow_.stage(last);
    const std::optional<Expr> reduction = reduction_in(reader.body);
    const Exprs loads = reduction ? collect(*reduction, Op::kLoad) : Exprs{};
    if (loads.empty() || !slides_over_each_channel(loads[0], reduction_axes(*reduction))) return std::nullopt;
    const std::optional<std::size_t> step = flow_.producer(loads[0]->id());
    if (!step || !contracts(*step) || !has_weights(*step) || flow_.escapes(*step)) return std::nullopt;
    if (packed_product_in(flow_.stage(*step).body, graph_)) return std::nullopt;
    if (flow_.readers(*step).size() != 1 || loads_of(reader.body, loads[0]->id()).size() != 1) return std::nullopt;
    return can_be_tiled_by_reader(flow_.stage(*step)) ? std::optional(Group{*step, last}) : std::nullopt;
  }

 private:
  bool reduces(std::size_t step) const { return flow_.stage(step).body->contains(Op::kReduce); }
  bool contracts(std::size_t step) const { return is_contraction(flow_.stage(step).body); }

  std::ptrdiff_t count_reductions(const Group& group) const {
    return std::ranges::count_if(group, [&](std::size_t step) { return reduces(step); });
  }

  bool has_weights(std::size_t step) const {
    const Expr term = reduction_in(flow_.stage(step).body).value()[0];
    return std::ranges::any_of(term->operands, [&](const Expr& factor) {
      return std::ranges::all_of(loaded_tensors(factor), [&](TensorId id) { return graph_[id].constant.has_value(); });
    });
  }

  // As a depthwise convolution or a pooling does.
  static bool slides_over_each_channel(const Expr& load, const Exprs& reduced) {
    const auto rises_evenly = [&](const Expr& index) {
      return !reads_memory(index) && std::ranges::all_of(axes_in(index), [&](const Expr& axis) {
        return stride_along(index, axis).value_or(0).as_integer() > 0;
      });
    };
    const auto is_tap = [&](const Expr& axis) {
      return extent_of(axis).op() == Op::kConstant && !std::ranges::contains(load->operands, axis);
    };
    return has_window(load, reduced) && std::ranges::all_of(reduced, is_tap) &&
           std::ranges::all_of(load->operands, rises_evenly);
  }

  // A convolution stays alone if it has a window of stride 1, so that it may take a form that saves multiplications, or
  // if it has groups, which a work item's range of channels would cut across.
  static bool can_be_tiled_by_reader(const Stage& stage) {
    const Expr reduction = reduction_in(stage.body).value();
    const auto is_in_the_way = [&](const Expr& index, const Expr& axis) {
      if (!depends_on(index, axis)) return false;
      const std::optional<Expr> stride = stride_along(index, axis);
      const auto is_in_index = [&](const Expr& reduced) { return depends_on(index, reduced); };
      return !stride || (stride->is(1) && std::ranges::any_of(reduction_axes(reduction), is_in_index));
    };
    for (const Expr& load : collect(reduction, Op::kLoad)) {
      for (const auto& [index, axis] : std::views::cartesian_product(load->operands, axes_of(stage.shape))) {
        if (is_in_the_way(index, axis)) return false;
      }
    }
    return true;
  }

  // Goes back from `last`, but not past another contraction. A stage joins if all its readers have, and accept it.
  template <typename Accepts>
  Group grown(std::size_t last, const Accepts& accepts) {
    Group group;
    const auto can_join = [&](std::size_t step) {
      return !flow_.escapes(step) && std::ranges::all_of(flow_.readers(step), [&](std::size_t reader) {
        return group.contains(reader) &&
               std::ranges::all_of(loads_of(flow_.stage(reader).body, flow_.output(step)),
                                   [&](const Expr& load) { return accepts(step, reader, load); });
      });
    };
    for (Group waiting{last}; !waiting.empty() && group.size() < kMostStages;) {
      const std::size_t step = waiting.extract(std::prev(waiting.end())).value();
      if (step != last && !can_join(step)) continue;
      group.insert(step);
      if (step != last && contracts(step)) continue;
      for (const TensorId input : flow_.inputs(step)) {
        if (const auto producer = flow_.producer(input)) waiting.insert(*producer);
      }
    }
    return group;
  }

  const Graph& graph_;
  Dataflow& flow_;
};

}  // namespace

std::set<std::size_t> group_ending_at(std::size_t last, const Graph& graph, Dataflow& flow) {
  Grouper grouper(graph, flow);
  for (const auto kind : {&Grouper::packed_product, &Grouper::window, &Grouper::attention, &Grouper::rows}) {
    if (std::optional<Group> group = (grouper.*kind)(last)) return *std::move(group);
  }
  return {last};
}

}  // namespace tilewright
