#include "graph/patterns/cache_update.h"

#include <algorithm>

#include "ir/algebra.h"
#include "ir/rewrite.h"

namespace tilewright {

std::optional<int> compared_axis(const Expr& condition, const Exprs& axes) {
  const auto compares = [](this const auto& self, const Expr& part, const Expr& axis) -> bool {
    if (part.op() == Op::kLoad || !depends_on(part, axis)) return false;
    return part == axis || std::ranges::any_of(part->operands, [&](const Expr& x) { return self(x, axis); });
  };
  for (int position = static_cast<int>(axes.size()); position-- > 0;) {
    if (!axes[position].is(0) && compares(condition, axes[position])) return position;
  }
  return std::nullopt;
}

std::optional<CacheUpdate> cache_update_in(const Task& task) {
  const auto& [shape, body] = task.stages.back();
  if (task.stages.size() != 1 || body.op() != Op::kSelect || body->contains(Op::kReduce)) return std::nullopt;
  const Exprs axes = axes_of(shape);
  const std::optional<int> axis = compared_axis(body[0], axes);
  for (int past = 0; axis && past < std::ssize(task.inputs); ++past) {
    const TaskInput& input = task.inputs[past];
    if (input.keeping != Keeping::kInPlace) continue;
    const Expr kept = load(input.type.element, past, axes);
    const auto is_old = [&](const Expr& side) {
      return side == kept || (side.op() == Op::kSelect && side[1] == kept && side[2].as_real() == 0);
    };
    const auto reads_past = [&](const Expr& part) {
      return std::ranges::contains(collect(part, Op::kLoad), past, [](const Expr& load) { return load->id(); });
    };
    for (const std::size_t old : {1, 2}) {
      if (!is_old(body[old]) || reads_past(body[3 - old]) || reads_past(body[0])) continue;
      const bool appends = body[0] == (axes[*axis] < input.type.shape[*axis]);
      return CacheUpdate{past, *axis, old == 1 ? !body[0] : body[0], body[3 - old], body[old], appends};
    }
  }
  return std::nullopt;
}

}  // namespace tilewright
