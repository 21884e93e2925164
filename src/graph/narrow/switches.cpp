#include "graph/narrow/switches.h"

#include <ranges>
#include <utility>

#include "graph/narrow/steps.h"
#include "graph/rewrites/sites.h"
#include "support/text.h"

namespace tilewright {
namespace {

class Switchboard {
 public:
  Switchboard(Graph& graph, std::vector<Layout>& layouts)
      : graph_(graph), layouts_(layouts), is_between_tasks_(tensors_between_tasks(graph)) {}

  // `present` is the layer as it stands: `original`, or a branch that ends in that.
  Step switched(const Step& original, Step present, const LayerArithmetic& choice, TensorId is_on) {
    Step narrow = original;
    set_arithmetic(choice, narrow, graph_);
    Block on;
    for (std::size_t input = 0; input < original.inputs.size(); ++input) {
      const TensorId id = original.inputs[input];
      if (!is_between_tasks_[id] || !gains_from_bfloat16(narrow, graph_[id].type)) continue;
      on.steps.push_back(rounding_of(narrow, input));
      narrow.inputs[input] = on.steps.back().outputs[0];
      load_bfloat16(input, narrow);
    }
    return {.action = Branch{},
            .inputs = {is_on},
            .outputs = original.outputs,
            .blocks = {ending_in(std::move(narrow), std::move(on)), ending_in(std::move(present), {})},
            .origins = original.origins};
  }

 private:
  TensorId tensor_like(TensorId id, DType element) {
    const TensorId like = graph_.add_tensor({.type = {element, graph_[id].type.shape}});
    layouts_.resize(graph_.tensors.size());
    layouts_[like] = layouts_[id];
    return like;
  }

  Block ending_in(Step step, Block block) {
    step.outputs = block.results = {tensor_like(step.outputs[0], graph_[step.outputs[0]].type.element)};
    block.steps.push_back(std::move(step));
    return block;
  }

  Step rounding_of(const Step& reader, std::size_t input) {
    const auto& run = std::get<RunTask>(reader.action);
    const TensorType& type = run.task->inputs[input].type;
    const TensorId source = reader.inputs[input];
    Step step{.action = RunTask{.sizes = run.sizes},
              .inputs = {source},
              .outputs = {tensor_like(source, DType::kBFloat16)},
              .origins = reader.origins};
    set_task({{{type}}, {{type.shape, load(type.element, 0, axes_of(type.shape))}}, run.task->sizes}, step);
    store_bfloat16(step);
    return step;
  }

  Graph& graph_;
  std::vector<Layout>& layouts_;
  std::vector<bool> is_between_tasks_;
};

}  // namespace

Graph with_switches(Graph graph, std::span<const Alternative> alternatives, std::vector<Layout>& layouts) {
  name_sites(graph);
  std::multimap<std::string, std::pair<const LayerArithmetic*, TensorId>> by_site;
  for (const auto& [number, alternative] : std::views::enumerate(alternatives)) {
    const TensorId is_on = graph.add_tensor({.type = {DType::kBool, {}}});
    graph.main.parameters.push_back(is_on);
    graph.input_names.push_back(switch_name(number));
    by_site.emplace(alternative.site, std::pair(&alternative.choice, is_on));
  }
  layouts.resize(graph.tensors.size());
  Switchboard board(graph, layouts);
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      if (!std::holds_alternative<RunTask>(step.action)) continue;
      const Step original = step;
      const auto [first, last] = by_site.equal_range(graph[step.outputs[0]].site);
      for (const auto& [choice, is_on] : std::ranges::subrange(first, last) | std::views::values)
        step = board.switched(original, std::move(step), *choice, is_on);
    }
  });
  layouts.resize(graph.tensors.size());
  return graph;
}

std::string switch_name(std::size_t alternative) { return concat("tilewright.switch.", alternative); }

}  // namespace tilewright
