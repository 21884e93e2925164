#include "graph/patterns/chain.h"

#include <algorithm>
#include <span>

#include "ir/analysis.h"

namespace tilewright {

std::optional<Expr> weights_of(const Stage& stage, const Task& task) {
  if (!is_contraction(stage.body)) return std::nullopt;
  const Expr term = reduction_in(stage.body).value()[0];
  const auto found = std::ranges::find_if(term->operands, std::bind_front(&Task::is_constant, &task));
  return found == term->operands.end() ? std::nullopt : std::optional(*found);
}

bool is_chain(const Task& task) {
  const auto has_weights = [&](const Stage& stage) { return weights_of(stage, task).has_value(); };
  const std::span earlier(task.stages.begin(), task.stages.end() - 1);
  // A convolution with the window over each channel after it is the rules' own group.
  return std::ranges::any_of(earlier, has_weights) &&
         (earlier.size() > 1 || is_float_matrix_product(task.stages.back().body));
}

}  // namespace tilewright
