#include "schedules/space/open_sizes.h"

#include <ranges>

namespace tilewright {

std::optional<Workload> with_whole_tiles(const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kFew = 4;
  constexpr std::int64_t kEnough = 24;  // A multiple of most tiles' heights.
  if (!anatomy.contracts || anatomy.producer) return std::nullopt;
  const Roles roles = roles_of(anatomy.roots[0], context);
  Workload larger = context.workload;
  for (const Exprs& axes : {roles.rows, roles.columns}) {
    if (axes.empty() || context.typical_count(axes) >= kFew) continue;
    for (auto [symbol, size] : std::views::zip(larger.task->sizes, larger.sizes)) {
      if (size < kFew && depends_on(extent_of(axes.back()), symbol)) size = kEnough;
    }
  }
  return larger.sizes == context.workload.sizes ? std::nullopt : std::optional(larger);
}

}  // namespace tilewright
