#include <array>
#include <expected>
#include <utility>

#include "frontend/onnx/open_block.h"
#include "frontend/operators/control/branches.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

std::expected<Arm, InputError> import_arm(const Node& node, const GraphDef& graph) {
  OpenBlock block(node.builder());
  try {
    Values results = node.import_graph(graph, {});
    return Arm{block.close({}), std::move(results)};
  } catch (const InputError& error) {
    return std::unexpected(error);
  }
}

Values lower_if(const Node& node) {
  const Expr condition = condition_of(node, node.input(0));
  const std::array graphs{&node.graph("then_branch"), &node.graph("else_branch")};
  if (graphs[0]->outputs.size() != graphs[1]->outputs.size()) {
    node.fail("its branches have ", graphs[0]->outputs.size(), " and ", graphs[1]->outputs.size(), " outputs");
  }
  const std::array<Case, 2> cases{{{condition, "its condition is true"}, {!condition, "its condition is false"}}};
  for (const int k : {0, 1}) {
    if (node.assumes(cases[k].condition)) return node.import_graph(*graphs[k], {});
  }

  std::array lowered{import_arm(node, *graphs[0]), import_arm(node, *graphs[1])};
  if (!lowered[0] && !lowered[1]) throw InputError(lowered[0].error());
  // A branch that fails to lower was often exported for other shapes, and is never taken at these.
  for (const int k : {0, 1}) {
    if (lowered[k]) continue;
    node.report_dead_end(lowered[k].error());
    node.rule_out(cases[k], lowered[k].error().problem());
    splice(lowered[1 - k]->block, node.builder());
    return lowered[1 - k]->results;
  }

  std::array arms{*std::move(lowered[0]), *std::move(lowered[1])};
  Outlines outlines;
  for (std::size_t output = 0; output < graphs[0]->outputs.size(); ++output) {
    const Outline a = outline_of(node, arms[0].results[output]);
    const Outline b = outline_of(node, arms[1].results[output]);
    const std::optional<Outline> both = covering(a, b);
    if (!both) node.fail("its branches give ", a, " and ", b, " for output ", output);
    outlines.push_back(*both);
    if (both->kind != Outline::Kind::kTensor || !both->has_any_rank() || !a.shape || !b.shape || !node.may_speculate())
      continue;
    // The nodes that follow had better move into the branches. The lower rank is the likelier, since this is how
    // PyTorch squeezes an axis of unknown extent.
    const int lower = a.shape->size() <= b.shape->size() ? 0 : 1;
    node.choose({{cases[lower], cases[1 - lower]}});
  }
  return branched(node, Tensors{reshaped(node, node.input(0), {})}, arms, outlines);
}

}  // namespace

void add_if_operator(OperatorTable& table) { table.add("If", lower_if, Halves::kKept); }

}  // namespace tilewright::frontend
