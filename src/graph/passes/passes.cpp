#include "graph/passes/passes.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <ranges>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/passes/caches.h"
#include "graph/passes/exactness.h"
#include "graph/rewrites/layouts.h"
#include "graph/rewrites/rewrites.h"
#include "graph/rewrites/sites.h"
#include "support/text.h"

namespace tilewright {
namespace {

struct GraphPass {
  std::string_view name;
  void (*always)(Graph&) = nullptr;
  void (*rewrite)(Graph&, const IsWanted&) = nullptr;
  bool is_on_by_rule = true;
};

// Grouping changes no value, but it hides the stages that the rule for exact sums has to read.
void group_into_tasks(Graph& graph, const IsWanted& is_wanted) {
  const std::vector<bool> may_mix = sums_that_may_mix(graph);
  extract_tasks(graph, is_wanted);
  mark_tasks_that_may_mix(graph, may_mix);
}

constexpr auto kPasses = std::to_array<GraphPass>({
    {"remove-dead-steps", remove_dead_steps},
    {"find-caches", find_caches},
    {"settle-broadcasts", settle_broadcasts},
    {"keep-integers", keep_integers},  // This and the next come before the weights are dequantised for good.
    {"keep-weights-packed", keep_weights_packed},
    {"fold-constants", fold_constants},
    {"merge-equal-stages", merge_equal_stages},
    {.name = "join-siblings", .rewrite = join_siblings},
    {.name = "undo-shuffle", .rewrite = undo_shuffles},
    {.name = "cancel-reshapes", .rewrite = cancel_reshapes},
    // Before inlining, so that an activation joins its producer rather than its reader.
    {.name = "fuse-epilogue", .rewrite = fuse_epilogues},
    {.name = "merge-siblings", .rewrite = merge_float_siblings, .is_on_by_rule = false},
    {.name = "inline", .rewrite = inline_stages},
    {"fold-scales-into-weights", fold_scales_into_weights},
    {"fold-requantisation", fold_requantisation},
    {.name = "defer-normalisation", .rewrite = defer_normalisations},
    {.name = "split-reduction", .rewrite = split_reductions},
    // After the other fusions, because it judges an operand by its cost with everything inlined.
    {.name = "fuse-prologue", .rewrite = fuse_prologues},
    {"share-unrolled-steps", share_unrolled_steps},
    {.name = "group-stages", .rewrite = group_into_tasks},
    {.name = "chain-tasks", .rewrite = chain_tasks, .is_on_by_rule = false},
    {.name = "own-schedule", .rewrite = separate_tasks, .is_on_by_rule = false},
    {"check-before-updating", check_before_updating},
});

void run_rewrite(const GraphPass& pass, Graph& graph, const Rewrites& departures) {
  name_sites(graph);
  pass.rewrite(graph, [&](TensorId id) {
    Rewrite decision{std::string(pass.name), graph[id].site, pass.is_on_by_rule ? "off" : "on"};
    if (!departures.contains(decision)) decision.choice = pass.is_on_by_rule ? "on" : "off";
    return graph.decisions.insert(std::move(decision)).first->choice == "on";
  });
}

// Checks and sizes are needed for their effect. Anything else is needed for its outputs.
void remove_dead_steps(Block& block, std::vector<bool>& live) {
  for (const TensorId result : block.results) live[result] = true;
  std::vector<Step> kept;
  for (Step& step : block.steps | std::views::reverse) {
    const bool may_bind_sizes =
        !std::holds_alternative<Compute>(step.action) && !std::holds_alternative<RunTask>(step.action);
    if (!may_bind_sizes && !live[step.outputs[0]]) continue;
    for (Block& nested : step.blocks) remove_dead_steps(nested, live);
    for (const TensorId input : step.inputs) live[input] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  block.steps = std::move(kept);
}

}  // namespace

void remove_dead_steps(Graph& graph) {
  std::vector<bool> live(graph.tensors.size());
  remove_dead_steps(graph.main, live);
  for (std::size_t id = 0; id < live.size(); ++id) {
    if (live[id]) continue;
    graph.tensors[id].constant.reset();
    graph.tensors[id].formula.reset();
  }
}

void merge_equal_stages(Graph& graph) {
  for_each_block(graph.main, [&](Block& block) {
    std::unordered_map<Expr, TensorId> first_with_body;
    std::unordered_map<TensorId, TensorId> earlier;
    const auto redirected = [&](const Expr& part, const Exprs& indices) {
      const auto found = earlier.find(part->id());
      return load(part.type(), found == earlier.end() ? part->id() : found->second, indices);
    };
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr) continue;
      const Expr body = with_loads(compute->body, redirected);
      set_body(step, body);
      const TensorId first = first_with_body.emplace(body, step.outputs[0]).first->second;
      if (first != step.outputs[0] && graph[first].type == graph[step.outputs[0]].type)
        earlier[step.outputs[0]] = first;
    }
  });
}

Graph optimise(Graph graph, const PassOptions& options) {
  const auto finish = [&](std::string_view pass) {
    verify(graph);
    if (options.after_pass) options.after_pass(pass, graph);
  };
  graph.is_exact = options.exact;
  graph.packs_weights = options.packs_weights;
  finish("import");
  if (!options.simplify_and_fuse) {
    group_into_tasks(graph, [](TensorId) { return false; });
    finish("extract-tasks");
    return graph;
  }
  for (const GraphPass& pass : kPasses) {
    pass.always != nullptr ? pass.always(graph) : run_rewrite(pass, graph, options.rewrites);
    remove_dead_steps(graph);
    finish(pass.name);
  }
  return graph;
}

std::optional<std::string> objection_to(const Rewrite& rewrite) {
  const auto* pass = std::ranges::find(kPasses, rewrite.name, &GraphPass::name);
  const bool is_layout = rewrite.name == kLayoutRewrite;
  if (!is_layout && (pass == kPasses.end() || pass->rewrite == nullptr))
    return concat("unknown rewrite ", std::quoted(rewrite.name));
  if (is_layout ? find_layout_policy(rewrite.choice).has_value() : rewrite.choice == "on" || rewrite.choice == "off")
    return std::nullopt;
  return concat("the rewrite ", rewrite.name, " has no choice ", std::quoted(rewrite.choice));
}

}  // namespace tilewright
