#include "graph/rewrites/layouts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

// The last of a stage's axes that an expression depends on.
std::optional<int> last_axis_in(const Expr& expr, const Stage& stage) {
  const Exprs axes = axes_of(stage.shape);
  for (std::size_t i = axes.size(); i-- > 0;) {
    if (depends_on(expr, axes[i])) return static_cast<int>(i);
  }
  return std::nullopt;
}

std::optional<int> axis_of_weights(const Stage& contraction, const Task& task) {
  const auto is_constant = [&](TensorId id) {
    return std::cmp_less(id, task.inputs.size()) && task.inputs[id].is_constant;
  };
  const Expr term = reduction_in(contraction.body).value()[0];
  for (const Expr& factor : term->operands) {
    if (std::ranges::all_of(loaded_tensors(factor), is_constant)) return last_axis_in(factor, contraction);
  }
  return std::nullopt;
}

// A filter that reads where a table says, as Resize does, is a contraction too. But its weights have no channels.
bool is_layer(const Stage& stage) {
  if (!is_contraction(stage.body)) return false;
  const Exprs reduced = reduction_axes(reduction_in(stage.body).value());
  return std::ranges::none_of(collect(stage.body, Op::kChecked),
                              [&](const Expr& index) { return has_window(index, reduced); });
}

// As sampling an image does: data choose a pixel, and the last index runs over its channels.
bool looks_up_rows(const Expr& load) {
  return std::ranges::count_if(load->operands, reads_memory) > 1 && load->operands.back().op() == Op::kAxis;
}

// The output's channels: the axis that a contraction's weights have, or else the one that an operand has innermost.
std::optional<int> channel_axis(const Step& step, const std::vector<Layout>& layouts) {
  const Task& task = *std::get<RunTask>(step.action).task;
  const Stage& last = task.stages.back();
  if (is_layer(last)) return axis_of_weights(last, task);
  const auto inner_axis = [&](std::size_t id) {
    if (id < task.inputs.size()) return layouts[step.inputs[id]].inner_axis;
    const Stage& earlier = task.stages[id - task.inputs.size()];
    return is_contraction(earlier.body) ? axis_of_weights(earlier, task).value_or(-1) : -1;
  };
  for (const Stage& stage : task.stages) {
    if (is_layer(stage)) continue;
    for (const Expr& load : collect(stage.body, Op::kLoad)) {
      if (const int inner = inner_axis(load->id()); inner >= 0) return last_axis_in(load[inner], last);
      if (looks_up_rows(load)) return last_axis_in(load->operands.back(), last);
    }
  }
  return std::nullopt;
}

Layout layout_with_channels(const Shape& shape, int axis, LayoutPolicy policy, std::int64_t lanes) {
  const std::span later(shape.begin() + axis + 1, shape.end());
  const auto channels = shape[axis].as_integer();
  if (!channels || std::ranges::all_of(later, [](const Expr& extent) { return extent.is(1); })) return {};
  // A few channels would leave most lanes empty, where a long last axis fills them.
  if (*channels * 4 <= lanes && shape.back().as_integer().value_or(lanes) >= lanes) return {};
  const bool blocked = policy == LayoutPolicy::kBlocked && *channels > lanes && *channels % lanes == 0;
  return {.inner_axis = axis, .block = blocked ? lanes : 0};
}

}  // namespace

std::string_view name_of(LayoutPolicy policy) {
  constexpr std::array<std::string_view, 3> kNames{"channels-last", "blocked", "plain"};
  return kNames[std::to_underlying(policy)];
}

std::optional<LayoutPolicy> find_layout_policy(std::string_view name) {
  const auto* found = std::ranges::find(kLayoutPolicies, name, [](LayoutPolicy policy) { return name_of(policy); });
  return found != kLayoutPolicies.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Layout> assign_layouts(const Graph& graph, LayoutPolicy policy, int vector_bytes,
                                   const Rewrites& rewrites) {
  std::vector<Layout> layouts(graph.tensors.size());
  std::map<std::string, LayoutPolicy> own_policies;
  for (const auto& [name, site, choice] : rewrites) {
    if (name == kLayoutRewrite) own_policies[site] = find_layout_policy(choice).value();
  }

  std::vector<bool> must_be_plain(graph.tensors.size());
  const auto keep_plain = [&](const TensorIds& ids) {
    for (const TensorId id : ids) must_be_plain[id] = true;
  };
  keep_plain(graph.main.results);
  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) keep_plain(step.inputs);
    for (const Block& nested : step.blocks) keep_plain(nested.results);
  });

  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action) || must_be_plain[step.outputs[0]]) return;
    const TensorInfo& output = graph[step.outputs[0]];
    const LayoutPolicy own = own_policies.contains(output.site) ? own_policies.at(output.site) : policy;
    if (own == LayoutPolicy::kPlain) return;
    if (const std::optional<int> axis = channel_axis(step, layouts)) {
      layouts[step.outputs[0]] =
          layout_with_channels(output.type.shape, *axis, own, vector_bytes / bytes_of(DType::kFloat32));
    }
  });
  return layouts;
}

}  // namespace tilewright
