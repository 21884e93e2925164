// The forms: each rewrites a task into nests in its own way.
#pragma once

#include "graph/schedule.h"
#include "schedules/analysis/anatomy.h"
#include "schedules/emit/outline.h"

namespace tilewright {

// Computes each element as the task says.
Outline direct_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context);

// Winograd's algorithm in two dimensions, for windows of 3 to 5 taps, strides of 1 or 2 and constant weights. It trades
// multiplications for additions, larger weights and, in float, some accuracy.
bool suits_winograd(const Anatomy& anatomy, const Context& context);
Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs);
// F(5, 3) and F(6, 3) round up to ten times as badly, whatever the data.
inline constexpr std::int64_t kLargestAdmittedWinogradTile = 4;
inline constexpr std::int64_t kLargestWinogradTile = 6;

// A product with constant weights, in three quarters of the multiplications. It pays where additions have pipes of
// their own, and costs some accuracy.
bool suits_pairs(const Anatomy& anatomy, const Context& context);
Outline paired_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs);

// Whether the task may leave the direct form. Integers stay exact in any form. For floats, see
// graph/passes/exactness.h.
inline bool may_save_multiplications(const Anatomy& anatomy, const Context& context) {
  return anatomy.contracts && (context.workload.may_mix || !is_float(anatomy.operands[0].value.type()));
}

inline Outline outline_of(const Anatomy& anatomy, const Schedule& schedule, const Context& context,
                          Repairs repairs = Repairs::kLeftOut) {
  if (schedule.form == form::kPaired) return paired_outline(anatomy, schedule, context, repairs);
  if (schedule.form == form::kWinograd) return winograd_outline(anatomy, schedule, context, repairs);
  return direct_outline(anatomy, schedule, context);
}

}  // namespace tilewright
