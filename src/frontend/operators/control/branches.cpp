#include "frontend/operators/control/branches.h"

#include <utility>

#include "frontend/onnx/open_block.h"
#include "frontend/operators/sizes.h"

namespace tilewright::frontend {
namespace {

// Adds the steps to the open block, and gives the results as plain tensors.
Tensors parts_from(const Node& node, std::span<const Tensor> conditions, std::span<Arm> arms,
                   const Outlines& outlines) {
  GraphBuilder& builder = node.builder();
  if (arms.size() == 1) {
    splice(arms[0].block, builder);
    return all_taken_apart(node, arms[0].results, outlines);
  }
  Step step{.action = Branch{}, .inputs = {conditions[0].id}};
  for (const std::span<Arm> side : {arms.first(1), arms.subspan(1)}) {
    OpenBlock block(builder);
    step.blocks.push_back(block.close(parts_from(node, conditions.subspan(1), side, outlines)));
  }
  return builder.add_step(std::move(step), all_part_types(builder, outlines));
}

}  // namespace

Expr condition_of(const Node& node, const Tensor& tensor) {
  if (tensor.type != DType::kBool) node.fail("its condition must be a bool, not ", tensor);
  return scalar_of(node, tensor);
}

std::optional<Outlines> joined_outlines(const Node& node, std::span<const Arm> arms) {
  Outlines outlines(arms.front().results.size());
  for (const Arm& arm : arms) {
    for (std::size_t k = 0; k < outlines.size(); ++k) {
      if (!has_outline(arm.results[k])) return std::nullopt;
      const std::optional<Outline> both = covering(outlines[k], outline_of(node, arm.results[k]));
      if (!both) return std::nullopt;
      outlines[k] = *both;
    }
  }
  return outlines;
}

Values branched(const Node& node, std::span<const Tensor> conditions, std::span<Arm> arms, const Outlines& outlines) {
  return all_put_together(outlines, parts_from(node, conditions, arms, outlines));
}

}  // namespace tilewright::frontend
