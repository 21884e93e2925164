// Groups stages into tasks, and strips from each task whatever would tie it to its model.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/rewrites/groups.h"
#include "graph/rewrites/rewrites.h"
#include "ir/algebra.h"
namespace tilewright {
namespace {

// Renumbers tensors and renames sizes in order of appearance.
class Anonymiser {
 public:
  explicit Anonymiser(const TensorIds& tensors) : tensors_(tensors) {}

  Expr operator()(const Expr& expr) {
    return rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
      if (part.op() == Op::kLoad) {
        const auto number = std::ranges::find(tensors_, part->id()) - tensors_.begin();
        return load(part.type(), static_cast<int>(number), (*this)(part->operands));
      }
      if (!is_size_atom(part)) return std::nullopt;
      if (!std::ranges::contains(sizes, part)) sizes.push_back(part);
      return symbol(static_cast<std::size_t>(std::ranges::find(sizes, part) - sizes.begin()));
    });
  }

  Exprs operator()(const Exprs& exprs) {
    Exprs results;
    for (const Expr& expr : exprs) results.push_back((*this)(expr));
    return results;
  }

  static Expr symbol(std::size_t number) { return size_symbol("s" + std::to_string(number)); }

  Exprs sizes;

 private:
  // Such as ((height + 1) / 2 + 1) / 2, which is just a size to the layer that gets it.
  static bool is_size_atom(const Expr& expr) {
    return expr.type() == DType::kInt64 && expr.op() != Op::kSum && expr.op() != Op::kMul && expr->bounds.min >= 0 &&
           expr->contains(Op::kSize) && !expr->contains(Op::kAxis) && !expr->contains(Op::kChecked) &&
           !reads_memory(expr);
  }

  const TensorIds& tensors_;
};

Step task_step(const Graph& graph, const Block& block, const Dataflow& flow, const std::set<std::size_t>& group) {
  Step step{.outputs = {flow.output(*group.rbegin())}};
  TensorIds computed;
  for (const std::size_t member : group) {
    for (const TensorId input : flow.inputs(member)) {
      if (!std::ranges::contains(computed, input) && !std::ranges::contains(step.inputs, input))
        step.inputs.push_back(input);
    }
    computed.push_back(flow.output(member));
    add_origins(step.origins, block.steps[member].origins);
  }
  TensorIds tensors = step.inputs;
  std::ranges::copy(computed, std::back_inserter(tensors));

  Anonymiser anonymous(tensors);
  Task task;
  for (const TensorId input : step.inputs) {
    const TensorInfo& info = graph[input];
    task.inputs.push_back({{info.type.element, anonymous(info.type.shape)}, info.constant.has_value(), info.keeping});
    if (info.keeping == Keeping::kPackedForBytes) task.arithmetic = &kByteBlocksArithmetic;
  }
  for (const std::size_t member : group) {
    const Stage stage = flow.stage(member);
    task.stages.push_back({anonymous(stage.shape), with_standard_reduction_axes(anonymous(stage.body))});
  }
  for (std::size_t i = 0; i < anonymous.sizes.size(); ++i) task.sizes.push_back(Anonymiser::symbol(i));
  step.action = RunTask{std::make_shared<const Task>(task), task_key(task), anonymous.sizes};
  return step;
}

}  // namespace

void extract_tasks(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    Dataflow flow(graph, block);
    std::vector<bool> grouped(flow.size());
    std::map<std::size_t, Step> tasks;
    for (std::size_t last = flow.size(); last-- > 0;) {
      if (!flow.is_stage(last) || grouped[last]) continue;
      std::set<std::size_t> group = group_ending_at(last, graph, flow);
      if (group.size() > 1 && !is_wanted(flow.output(last))) group = {last};
      for (const std::size_t member : group) grouped[member] = true;
      tasks.emplace(last, task_step(graph, block, flow, group));
    }
    for (std::size_t step = 0; step < flow.size(); ++step) {
      if (!grouped[step]) tasks.emplace(step, std::move(block.steps[step]));
    }
    block.steps.clear();
    for (auto& [position, step] : tasks) block.steps.push_back(std::move(step));
  });
}

void separate_tasks(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      auto* run = std::get_if<RunTask>(&step.action);
      if (run != nullptr && is_wanted(step.outputs[0])) run->own_site = graph[step.outputs[0]].site;
    }
  });
}

}  // namespace tilewright
