#include "schedules/space/defaults.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "schedules/forms/forms.h"
#include "schedules/forms/rules_of_thumb.h"
#include "schedules/space/estimate.h"

namespace tilewright {
namespace {

bool should_prefetch_data(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts || anatomy.producer) return false;
  const Buffer& output = anatomy.buffers[anatomy.roots[0].destination()->id()];
  return context.typical(output.elements) * bytes_of(output.type) >
         2 * context.target.threads * context.target.l2_bytes;
}

}  // namespace

bool breaks_firm_rule(const Schedule& rival, const Schedule& sensible, const Context& context) {
  using namespace decision;
  const auto changes = [&](const Decision& decision) { return decision.of(rival) != decision.of(sensible); };
  // The parts of an unfused schedule are small, and each would repeat the work that they now share.
  const bool fuses = kUnfused.of(rival) < kUnfused.of(sensible);
  return changes(kCopyFirst) || changes(kCopySecond) || changes(kCopyOutput) || changes(kSkipPadding) ||
         changes(kConvertOnce) || fuses ||
         (is_tiny(context) &&
          (changes(kBatchParts) || changes(kRowParts) || changes(kColumnParts) || changes(kReductionParts)));
}

std::vector<Schedule> sensible_schedules(std::span<const Anatomy> anatomies, const Context& context) {
  std::vector<std::pair<double, Schedule>> priced;
  for (const auto& [matrix, anatomy] : std::views::enumerate(anatomies)) {
    for (const Form& form : all_forms()) {
      if (!form.is_admitted(anatomy, context) || !form.applies(anatomy, context) ||
          !serves_arithmetic(form, anatomy, context))
        continue;
      for (Schedule& schedule : form.defaults(anatomy, context)) {
        schedule.form = form.name;
        if (matrix != 0) schedule.decisions[decision::kMatrix] = matrix;
        if (should_prefetch_data(anatomy, context)) schedule.decisions[decision::kPrefetchData] = 1;
        priced.emplace_back(0, std::move(schedule));
      }
    }
  }
  if (priced.size() == 1) return {priced[0].second};
  for (auto& [time, schedule] : priced) {
    const Anatomy& anatomy = anatomies[decision::kMatrix.of(schedule)];
    time = estimate(find_form(schedule.form)->outline(anatomy, schedule, context, Repairs::kLeftOut), context).time;
  }
  std::ranges::stable_sort(priced, {}, &std::pair<double, Schedule>::first);
  auto schedules = priced | std::views::values | std::ranges::to<std::vector>();
  const auto first_accurate = std::ranges::find(
      schedules, false, [](const Schedule& any) { return find_form(any.form)->error.rounds_coarsely; });
  std::rotate(schedules.begin(), first_accurate, first_accurate + 1);
  return schedules;
}

}  // namespace tilewright
