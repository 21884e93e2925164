#include "schedules/analysis/context.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {

Context::Context(Workload workload, CpuTarget target)
    : workload(std::move(workload)), target(std::move(target)), sizes(this->workload.size_values()) {}

std::int64_t Context::typical(const Expr& size) const {
  if (const auto constant = size.as_integer()) return *constant;
  const Expr value = rewrite(size, [&](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kSize) return std::max<std::int64_t>(sizes.at(part->name), 1);
    return part.op() == Op::kAxis ? std::optional<Expr>(0) : std::nullopt;
  });
  return value.as_integer().value_or(1);
}

std::int64_t Context::typical_count(const Exprs& axes) const {
  std::int64_t count = 1;
  for (const Expr& axis : axes) count *= std::max<std::int64_t>(typical(extent_of(axis)), 1);
  return count;
}

std::int64_t Context::typical_stride(const Expr& offset, const Expr& axis) const {
  constexpr std::int64_t kUneven = std::int64_t{1} << 40;
  // A work item's part of an axis has the name of the whole, and another extent.
  const Exprs used = axes_in(offset);
  const auto own = std::ranges::find(used, axis->name, [](const Expr& each) { return each->name; });
  const std::optional<Expr> stride = stride_along(offset, own == used.end() ? axis : *own);
  if (!stride) return kUneven;
  // A stride that is 1 only at the typical sizes is not contiguous.
  return stride->op() == Op::kConstant ? std::abs(typical(*stride)) : std::abs(typical(*stride)) + 2;
}

bool Context::is_constant(const Expr& value) const { return workload.task->is_constant(value); }

std::int64_t Context::lanes_for(DType element) const {
  return target.vector_bytes / std::max<std::int64_t>(bytes_of(element), 4);
}

}  // namespace tilewright
